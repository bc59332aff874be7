"""Times this package beside other software that does the same work.

A *case* is one piece of work, such as a train step. It has up to two *sides*: ours, and that of a
*peer*, which is usually the same model in PyTorch. docs/performance.md describes the method.
"""
