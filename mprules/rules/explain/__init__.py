"""Why a lookup found no rule: near misses, advice, and a stub of the missing rule."""
