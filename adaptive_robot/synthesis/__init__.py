"""Policy synthesis for constrained MDPs (PSyCo), with a certificate of each policy's risk."""
