"""What users call and get back: `infer`, `Stream` and their results."""
