"""Two nodes with one definition, so that a right rule and a wrong one can take the same inputs."""

from mprules import Deterministic, define_factor_node


def twins(function, node_type=Deterministic, /, **domains):
    declare = define_factor_node(type=node_type, interfaces=list(domains), domains=domains, function=function)
    return [declare(type(f"{prefix}{function.__name__}", (), {})) for prefix in ("", "slipped_")]
