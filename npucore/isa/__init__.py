"""The hardware's instructions. Each decodes its operands to a plan."""
