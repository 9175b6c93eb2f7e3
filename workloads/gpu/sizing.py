"""What launch shapes are worked out from."""


def ceil_div(amount: int, unit: int) -> int:
    """How many pieces of `unit` cover `amount`."""
    return -(-amount // unit)


def multiprocessors() -> int:
    """Those of the current card, or of the slice of it that this process sees."""
    import cupy

    return int(cupy.cuda.Device().attributes["MultiProcessorCount"])
