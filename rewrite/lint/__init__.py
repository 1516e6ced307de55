"""`rewrite check`: the faults that can be seen in rules without running them.

Each check is one function of a `CheckedFile`, in a file of its own. A check speaks only when it is
sure; what it cannot work out, it leaves to `rewrite test`.
"""
