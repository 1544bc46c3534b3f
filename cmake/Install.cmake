include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/reel)
get_target_property(REEL_LIBRARY_TYPE reel TYPE)

install(TARGETS reel EXPORT reel-targets FILE_SET HEADERS)
install(EXPORT reel-targets NAMESPACE reel:: DESTINATION ${package_dir})
foreach(component audio distributed)
  if(TARGET reel_${component})
    install(TARGETS reel_${component} EXPORT reel-${component}-targets FILE_SET HEADERS)
    install(EXPORT reel-${component}-targets NAMESPACE reel:: DESTINATION ${package_dir})
  endif()
endforeach()
configure_package_config_file(
  cmake/reel-config.cmake.in ${PROJECT_BINARY_DIR}/reel-config.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(
  ${PROJECT_BINARY_DIR}/reel-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/reel-config.cmake ${PROJECT_BINARY_DIR}/reel-config-version.cmake
              cmake/Distributed.cmake cmake/Sndfile.cmake
        DESTINATION ${package_dir})

install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# A shared reel finds its dependencies where it was built against them.
set_target_properties(reel PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/build/;/out/;/[.]git/")
  include(CPack)
endif()
