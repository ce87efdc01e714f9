# The one build description: colcon reads it directly, and pip through setup.py.
cmake_minimum_required(VERSION 3.20)
project(o2exp_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces}
  DEPENDENCIES builtin_interfaces sensor_msgs std_msgs)

# Installs the files that match the patterns under `destination`, keeping their folders.
function(install_matching destination)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" ${ARGN})
  # rosidl installs the Python package, and so owns its __init__.py.
  list(FILTER files EXCLUDE REGEX "^o2exp_ros/__init__\\.py$|/__pycache__/")
  foreach(file IN LISTS files)
    get_filename_component(folder "${file}" DIRECTORY)
    install(FILES "${file}" DESTINATION "${destination}/${folder}")
  endforeach()
endfunction()

ament_get_python_install_dir(python_dir)
install_matching("${python_dir}" o2exp_ros/*.py o2exp_ros/weights/*
  o2exp_ros/console/static/* o2exp_ros/survey/*.html o2exp_ros/discovery/*.yaml)
install_matching(share/${PROJECT_NAME} launch/* config/*)

# Installs an executable, for `ros2 run` and launch files, that calls `main` of `module`.
function(install_executable name module)
  configure_file(cmake/executable.in executables/${name} @ONLY)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/executables/${name}" DESTINATION lib/${PROJECT_NAME})
endfunction()

foreach(node camera_ingest telemetry detector sample_buffer detclust incremental_trainer visualizer recorder
    console)
  install_executable(${node} o2exp_ros.ros.nodes.${node})
endforeach()
install_executable(o2exp o2exp_ros.cli.main)
install(PROGRAMS "${PROJECT_BINARY_DIR}/executables/o2exp" DESTINATION bin)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
