"""What autograd would record for a program that the interpreter runs. Rules read nothing else."""
