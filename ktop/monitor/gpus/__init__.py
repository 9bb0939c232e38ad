"""From readings of GPUs to what each pod and each job does with its own."""
