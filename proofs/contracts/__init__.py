"""One module for each group of contracts. Every public function in them is a contract.

A contract calls the spec and returns whether its claim holds. In its docstring, `pre:` lines are its bounds
and `post: _` has CrossHair look for arguments that make it return false or raise. Expected values are
written out, and not imported, so that a wrong constant in the spec is a counterexample too.
"""
