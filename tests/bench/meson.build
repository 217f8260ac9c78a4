executable('bench-instructions', 'instructions.c', settle_source, dependencies: world_dep)
