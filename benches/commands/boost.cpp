// Builds and launches a list of programs as host.rs does, through Boost.Compute's offline cache in
// $HOME/.boost_compute.
#define CL_TARGET_OPENCL_VERSION 120
#define BOOST_COMPUTE_USE_OFFLINE_CACHE
#define BOOST_BIND_GLOBAL_PLACEHOLDERS

#include <boost/compute/core.hpp>
#include <boost/property_tree/json_parser.hpp>
#include <chrono>
#include <cstdio>
#include <numeric>

namespace compute = boost::compute;
using Json = boost::property_tree::ptree;

const size_t FLOATS = 1 << 14, BYTES = FLOATS * sizeof(float);

static double sum(compute::command_queue &queue, const std::vector<compute::buffer> &buffers) {
    double sum = 0;
    for (auto &buffer : buffers) {
        std::vector<float> values(FLOATS);
        queue.enqueue_read_buffer(buffer, 0, BYTES, values.data());
        sum += std::accumulate(values.begin(), values.end(), 0.0);
    }
    return sum;
}

static std::vector<size_t> sizes(const Json &list) {
    std::vector<size_t> found;
    for (auto &item : list) found.push_back(item.second.get_value<size_t>());
    return found;
}

int main(int, char **argv) {
    Json programs;
    boost::property_tree::read_json(argv[1], programs);
    const compute::device device = compute::system::default_device();
    const compute::context context(device);
    compute::command_queue queue(context, device);
    std::vector<float> values(FLOATS);
    for (size_t index = 0; index < FLOATS; index++) values[index] = index % 13 / 8.0f;

    std::chrono::duration<double, std::milli> took{};
    double checksum = 0;
    for (auto &[_, item] : programs) {
        const auto source = item.get<std::string>("source");
        const auto letters = item.get<std::string>("launch.arguments", "");
        std::vector<compute::buffer> buffers;
        for (char letter : letters)
            if (letter == 'b') buffers.emplace_back(context, BYTES, CL_MEM_COPY_HOST_PTR, values.data());
        sum(queue, buffers);

        const auto start = std::chrono::steady_clock::now();
        const auto program =
            compute::program::build_with_source(source, context, item.get<std::string>("options"));
        if (!letters.empty()) {
            compute::kernel kernel(program, item.get<std::string>("launch.kernel"));
            for (size_t index = 0, used = 0; index < letters.size(); index++) {
                if (letters[index] == 'b') kernel.set_arg(index, buffers[used++]);
                else if (letters[index] == 'i') kernel.set_arg(index, 64);
                else kernel.set_arg(index, 1.0f);
            }
            const auto local = sizes(item.get_child("launch.local"));
            for (auto &global : item.get_child("launch.globals"))
                queue.enqueue_nd_range_kernel(kernel, 3, nullptr, sizes(global.second).data(),
                                              local.empty() ? nullptr : local.data());
            queue.finish();
        }
        took += std::chrono::steady_clock::now() - start;
        checksum += program.get_info<size_t>(CL_PROGRAM_NUM_KERNELS) + sum(queue, buffers);
    }
    std::printf("device %s\nchecksum %.2f\nmillis %f\n", device.name().c_str(), checksum, took.count());
}
