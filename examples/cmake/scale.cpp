// The same application, with Khronos's C++ bindings.
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <fstream>
#include <iostream>

#include "caching.h"

int main() {
    enable_caching();

    std::ifstream file(HOME_DIR "/kernels/scale.cl", std::ios::binary);
    std::string source(std::istreambuf_iterator<char>(file), {});
    cl::Program program(source);
    program.build();

    std::vector<cl_int> numbers{0, 1, 2, 3};
    cl::Buffer buffer(numbers.begin(), numbers.end(), false);
    cl::KernelFunctor<cl::Buffer> scale(program, "scale");
    scale(cl::EnqueueArgs(cl::NDRange(numbers.size())), buffer);
    cl::copy(buffer, numbers.begin(), numbers.end());
    std::cout << numbers[0] << ' ' << numbers[1] << ' ' << numbers[2] << ' ' << numbers[3] << '\n';
}
