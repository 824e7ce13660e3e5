"""Why a model cannot run, and which settings would make it."""
