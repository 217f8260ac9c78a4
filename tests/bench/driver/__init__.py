"""./dev bench: rdmad beside bare verbs. docs/performance.md is the manual."""
