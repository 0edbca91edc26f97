"""The step controller: it counts, pauses, fails or kills an unmodified target at each change to a file.

It knows no profile. From the bottom up:

1. `calls`: which system calls are steps, and what each is about to do.
2. `seccomp`, `launcher` and `gate`: having the kernel hold those calls until the suite answers.
3. `actor`: one process of the target, moved a step at a time.
4. `faults` and `power`: one request that is killed, meets a failing disk, or loses its unsynced writes.
5. `race` and `linearize`: several processes under a schedule, and whether their history is legal.
"""
