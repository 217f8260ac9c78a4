# Not part of librdmaclient, which does not link json-c.
json_builder = static_library('json-builder', 'builder.c', include_directories: top,
  dependencies: json_c)
json_dep = declare_dependency(link_with: json_builder, include_directories: top,
  dependencies: json_c)
