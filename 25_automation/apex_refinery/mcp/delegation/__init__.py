"""What an agent may do unattended: the bounds, the allowance, and the operations that keep within them."""
