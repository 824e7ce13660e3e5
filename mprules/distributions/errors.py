"""What goes wrong with distributions."""


class ImproperError(ValueError):
    """A moment, entropy, density or sample was asked of a distribution that has none."""


class ContradictionError(ValueError):
    """Messages that together give probability zero to every value."""


class MissingOperationError(TypeError, NotImplementedError):
    """`prod` or `convolve` has no entry for a pair of types."""


class NoClosedFormError(NotImplementedError, ValueError):
    """An operation is defined for these types, but not for these values or shapes."""
