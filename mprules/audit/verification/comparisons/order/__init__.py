"""The claims about inputs that narrow. The error is expanded in their spread, and its first terms must vanish."""
