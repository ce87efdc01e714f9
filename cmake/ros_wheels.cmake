# Pass as -DCMAKE_PROJECT_INCLUDE to build against the ros-* wheels. Their Python targets name include
# folders of the machine that built them, and CMake refuses a folder that does not exist.
function(o2exp_clear_wheel_includes)
  get_directory_property(targets IMPORTED_TARGETS)
  list(FILTER targets INCLUDE REGEX "__rosidl_generator_py$")
  set_property(TARGET ${targets} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
endfunction()

cmake_language(DEFER CALL o2exp_clear_wheel_includes)
