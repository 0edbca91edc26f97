/** An operation was declined. `reason` is the protocol's name for why; the message is for people. */
export class Refused extends Error {
  constructor(reason, explanation) {
    super(explanation);
    this.reason = reason;
  }
}
