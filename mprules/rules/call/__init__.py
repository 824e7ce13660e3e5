"""Running a rule. Direct calls, the engine and the verifier all go through `binding`."""
