// One timed build through Boost.Compute's offline cache, as sample.rs does it: JOB DEVICE.
// The cache lies in $HOME/.boost_compute.
#define CL_TARGET_OPENCL_VERSION 120
#define BOOST_COMPUTE_USE_OFFLINE_CACHE
#define BOOST_BIND_GLOBAL_PLACEHOLDERS

#include <boost/compute/core.hpp>
#include <boost/property_tree/json_parser.hpp>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <numeric>

namespace compute = boost::compute;

int main(int, char **argv) {
    boost::property_tree::ptree job;
    boost::property_tree::read_json(argv[1], job);
    const compute::device device = compute::system::devices().at(std::stoi(argv[2]));
    const compute::context context(device);
    compute::command_queue queue(context, device);
    const auto source = job.get<std::string>("source"), options = job.get<std::string>("options");
    const auto letters = job.get<std::string>("launch.arguments", "");

    std::vector<float> values(1 << 14);
    const size_t bytes = values.size() * sizeof(float);
    for (size_t at = 0; at < values.size(); at++) values[at] = at % 13 / 8.0f;
    std::vector<compute::buffer> buffers;
    for (char letter : letters)
        if (letter == 'b') buffers.emplace_back(context, bytes, CL_MEM_COPY_HOST_PTR, values.data());
    const auto total = [&] {
        double sum = 0;
        for (auto &buffer : buffers) {
            queue.enqueue_read_buffer(buffer, 0, bytes, values.data());
            sum += std::accumulate(values.begin(), values.end(), 0.0);
        }
        return sum;
    };
    const auto sizes = [&](const char *name) {
        std::vector<size_t> found;
        for (auto &item : job.get_child(name)) found.push_back(item.second.get_value<size_t>());
        return found;
    };
    total();

    const auto start = std::chrono::steady_clock::now();
    const auto program = compute::program::build_with_source(source, context, options);
    if (!letters.empty()) {
        compute::kernel kernel(program, job.get<std::string>("launch.kernel"));
        for (size_t at = 0, used = 0; at < letters.size(); at++) {
            if (letters[at] == 'b') kernel.set_arg(at, buffers[used++]);
            else if (letters[at] == 'i') kernel.set_arg(at, 64);
            else kernel.set_arg(at, 1.0f);
        }
        queue.enqueue_nd_range_kernel(kernel, 3, nullptr, sizes("launch.global").data(), sizes("launch.local").data());
        queue.enqueue_read_buffer(buffers[0], 0, sizeof(float), values.data());
    }
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;

    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "VmHWM:") {}
    status >> word;
    std::printf("{\"millis\": %f, \"checksum\": %.17e, \"peak_kib\": %s}\n", took.count(), total(), word.c_str());
}
