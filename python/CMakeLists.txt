execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind REQUIRED CONFIG)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
reel_unite_by_folder(sources)
nanobind_add_module(reel_python NB_SUPPRESS_WARNINGS ${sources})
reel_set_flags(reel_python)
target_include_directories(reel_python PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(reel_python SYSTEM PRIVATE ${REEL_DLPACK_INCLUDE})
target_compile_definitions(reel_python PRIVATE REEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(reel_python PRIVATE reel::reel)
# Otherwise reel's CUDA runtime and PyTorch's could take each other's calls.
target_link_options(reel_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(reel_python PROPERTIES OUTPUT_NAME _core INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS reel_python LIBRARY DESTINATION reel COMPONENT python)
