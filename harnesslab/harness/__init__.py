"""Steps, prompts, checks and the policies that surround them."""
