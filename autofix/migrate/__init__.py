"""`autofix migrate`: many repositories in one run, each with a branch of repairs to review.

`dispatch` hands each target to a process, in which `job` takes it through its stages. Repositories
are read and written as git objects alone, which is why no checkout can come to harm.
"""
