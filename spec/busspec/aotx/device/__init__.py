"""The device append: how a message becomes a record.

`busspec.aotx.records` and `busspec.aotx.messages` give the bytes. Then read:

1. `append`: who may write what, the counts, and the record that results.
2. `latitude`: where the documents leave a device free to do otherwise.
3. `batch`: many threads at once.
4. `wire`: how the harness protocol spells a call.
"""
