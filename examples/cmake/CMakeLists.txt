# Two applications that link nothing of clstash, and start warm once they are installed.
cmake_minimum_required(VERSION 3.19)
project(scale C CXX)

find_package(OpenCL REQUIRED)
find_program(CLSTASH clstash REQUIRED)
set(BUNDLE "" CACHE FILEPATH "A bundle to ship, from `clstash cache export`. With none, installing warms.")

set(HOME_DIR "${CMAKE_INSTALL_PREFIX}/lib/scale")
add_compile_definitions(HOME_DIR="${HOME_DIR}")
link_libraries(OpenCL::OpenCL)
add_executable(scale-c scale.c)
add_executable(scale-cpp scale.cpp)
install(TARGETS scale-c scale-cpp)
install(DIRECTORY kernels DESTINATION lib/scale)

function(clstash_at_install arguments)
    install(CODE "execute_process(COMMAND [[${CLSTASH}]] ${arguments}
        WORKING_DIRECTORY \"\$ENV{DESTDIR}${HOME_DIR}\" COMMAND_ERROR_IS_FATAL ANY)")
endfunction()

clstash_at_install("layer install .")
if(BUNDLE)
    install(FILES "${BUNDLE}" DESTINATION lib/scale RENAME binaries)
else()
    # A directory that is made first is readable by every user, and so is what goes into it.
    install(DIRECTORY DESTINATION lib/scale/binaries)
    clstash_at_install("cache warm kernels --dir binaries")
endif()
