/* differential SEED STEPS [WORD]...: makes a seeded sequence of calls on programs and kernels, and
 * prints every answer. The output must be the same natively, on a miss and on a hit.
 *
 *     errors    also make calls that fail, and so can't be hits
 *     subsets   also build for some of the context's devices
 *     objects   also compile and link
 *     once      build no program twice
 *     sub       use sub-devices of the first device
 *     swapped   give null options for empty ones, and the other way round
 *     il        also make programs from ant.spv, and set its specialisation constant
 *     addresses make every other call through the function's address, if the platform gives one
 *     unknown   from half way on, also call extension_layer.c's function
 *     held      keep each program until its kernels are released
 *     sole      compile only a program that has one reference
 *     fragile   release a program's kernels after building it again, which has spoilt them
 *     in-range  ask only about arguments that a kernel has
 *     no-NAME   leave out clCloneKernel, or a query such as CL_KERNEL_ATTRIBUTES
 *     NAME=A    set the variable NAME to A half way, and unset it after three quarters
 */
#include "common.h"
#include <stdatomic.h>

#define SLOTS 4

static const char *SOURCES[][2] = {
    {"#warning mind the gap\n#ifndef N\n#define N 1\n#endif\n",
     "kernel __attribute__((reqd_work_group_size(2, 1, 1))) __attribute__((vec_type_hint(int4)))\n"
     "void zebra(global int *restrict out) { out[0] = 10 + N; }\n"
     "kernel void ant(global volatile int *out, local int *shared, const int more) {\n"
     "    local int own[8]; own[get_local_id(0)] = N; shared[get_local_id(0)] = more;\n"
     "    barrier(CLK_LOCAL_MEM_FENCE); out[0] = 20 + own[1] + shared[1]; }\n"},
    {"", "kernel void ant(global int *out) { out[0] = 30; }\n"},
    {"kernel void ant(", "global int *out) { out[0] = undeclared; }\n"},
};
static const char *OPTIONS[] = {NULL, "", "-D N=2 -cl-kernel-arg-info", "-no-such-option"};
static const char *NAMES[] = {"ant", "zebra", "absent"};

typedef struct {
    cl_program id;
    int references, kernels, is_linked;
    /* Bit sets of devices: those it has been built for, and those it has code for now. */
    unsigned asked, ready;
    enum { NOTHING, OBJECT, EXECUTABLE } holds;
} Program;

typedef struct {
    cl_kernel id;
    int references;
    Program *program;
} Kernel;

static Program programs[SLOTS];
static Kernel kernels[SLOTS];
static cl_device_id devices[MAX_DEVICES];
static cl_command_queue queues[MAX_DEVICES];
static cl_uint device_count;
static cl_context context;
static cl_mem out;
static int errors, subsets, objects, once, swapped, il, addresses, unknown, held, in_range;
static char *assignment, **words;
static cl_int (*count_kernels)(cl_program);
static uint64_t state;
static atomic_int notified;

/* `function` and the one that the platform gives for `name`, in turn. */
static void *either(void *function, const char *name) {
    static atomic_uint calls;
    return (addresses && calls++ % 2 ? fetch(devices[0], name) : NULL) ?: function;
}
#define EITHER(function, name) ((__typeof__(function) *)either(function, name))
#define clBuildProgram EITHER(clBuildProgram, "clBuildProgram")
#define clCompileProgram EITHER(clCompileProgram, "clCompileProgram")
#define clCreateKernel EITHER(clCreateKernel, "clCreateKernel")
#define clCreateProgramWithIL EITHER(clCreateProgramWithIL, "clCreateProgramWithILKHR")
#define clCreateProgramWithSource EITHER(clCreateProgramWithSource, "clCreateProgramWithSource")
#define clGetProgramInfo EITHER(clGetProgramInfo, "clGetProgramInfo")
#define clLinkProgram EITHER(clLinkProgram, "clLinkProgram")
#define clReleaseProgram EITHER(clReleaseProgram, "clReleaseProgram")
#define clSetProgramSpecializationConstant \
    EITHER(clSetProgramSpecializationConstant, "clSetProgramSpecializationConstant")

static const char *spelled(const char *options) {
    if (!swapped || (options && *options)) return options;
    return options ? NULL : "";
}

static unsigned pick(unsigned bound) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % bound;
}

/* One of `count` choices, of which the last makes the call fail. */
static unsigned choose(unsigned count) { return errors && pick(6) == 0 ? count - 1 : pick(count - 1); }

typedef enum { BYTES, TEXT, LOG, HANDLES, SIZES } Form;

static void print_handle(void *handle) {
    for (unsigned i = 0; i < SLOTS; i++)
        if (handle == programs[i].id) printf(" program%u", i);
    for (unsigned i = 0; i < device_count; i++)
        if (handle == devices[i]) printf(" device%u", i);
    printf(handle == context ? " context" : " handle");
}

static void print_answer(Form form, char *value, size_t size) {
    if (form != LOG) printf(" [%zu]", size);
    if (form == TEXT) printf(" '%.*s'", (int)size, value);
    for (size_t i = 0; form == BYTES && i < size; i++) printf(" %02x", (unsigned char)value[i]);
    for (size_t i = 0; form == HANDLES && i < size / sizeof(void *); i++) print_handle(((void **)value)[i]);
    for (size_t i = 0; form == SIZES && i < size / sizeof(size_t); i++) printf(" %d", ((size_t *)value)[i] > 0);
    /* Logs name the driver's temporary files, or number the process's programs. */
    for (char *word = form == LOG ? strtok(value, " \n") : NULL; word; word = strtok(NULL, " \n"))
        if (!strchr(word, '/')) printf(" %s", word + strspn(word, "0123456789"));
}

static int has_word(const char *wanted) {
    for (char **word = words; *word; word++)
        if (!strcmp(*word, wanted)) return 1;
    return 0;
}

/* Asks for the size, the value, and the value with too little room. */
#define ASK(form, name, get, ...)                                                        \
    do {                                                                                 \
        if (has_word("no-" #name)) break;                                                \
        _Alignas(8) char value[8192] = {0};                                              \
        size_t size = 0;                                                                 \
        cl_int sized = get(__VA_ARGS__, name, 0, NULL, &size);                           \
        cl_int status = get(__VA_ARGS__, name, sizeof value - 1, value, NULL);           \
        printf("  %s: %d %d", #name, sized, status);                                     \
        if (status == CL_SUCCESS) print_answer(form, value, size);                       \
        if (status == CL_SUCCESS && size > 1) printf(" / %d", get(__VA_ARGS__, name, size - 1, value, NULL)); \
        printf("\n");                                                                    \
    } while (0)

static void ask_program(Program *program) {
    cl_program id = program->id;
    ASK(BYTES, CL_PROGRAM_REFERENCE_COUNT, clGetProgramInfo, id);
    ASK(BYTES, CL_CONTEXT_REFERENCE_COUNT, clGetContextInfo, context);
    ASK(HANDLES, CL_PROGRAM_CONTEXT, clGetProgramInfo, id);
    ASK(BYTES, CL_PROGRAM_NUM_DEVICES, clGetProgramInfo, id);
    ASK(HANDLES, CL_PROGRAM_DEVICES, clGetProgramInfo, id);
    ASK(TEXT, CL_PROGRAM_SOURCE, clGetProgramInfo, id);
    ASK(BYTES, 0x7777, clGetProgramInfo, id);
    /* Drivers crash when asked for the kernels or binaries of a program that has none. */
    if (program->holds == EXECUTABLE) {
        ASK(BYTES, CL_PROGRAM_NUM_KERNELS, clGetProgramInfo, id);
        ASK(TEXT, CL_PROGRAM_KERNEL_NAMES, clGetProgramInfo, id);
        ASK(SIZES, CL_PROGRAM_BINARY_SIZES, clGetProgramInfo, id);
        if (count_kernels) printf("  counted %d\n", count_kernels(id));
    }
    for (unsigned i = 0; i < device_count; i++) {
        ASK(BYTES, CL_PROGRAM_BUILD_STATUS, clGetProgramBuildInfo, id, devices[i]);
        ASK(TEXT, CL_PROGRAM_BUILD_OPTIONS, clGetProgramBuildInfo, id, devices[i]);
        /* PoCL has no log for a source build that it finds a loaded binary's files for. */
        if (!errors || program->holds == NOTHING) ASK(LOG, CL_PROGRAM_BUILD_LOG, clGetProgramBuildInfo, id, devices[i]);
        ASK(BYTES, CL_PROGRAM_BINARY_TYPE, clGetProgramBuildInfo, id, devices[i]);
        ASK(BYTES, 0x7777, clGetProgramBuildInfo, id, devices[i]);
    }
}

static unsigned ready_device(Kernel *kernel) {
    unsigned index = pick(device_count);
    while (!(kernel->program->ready >> index & 1)) index = (index + 1) % device_count;
    return index;
}

static void ask_kernel(Kernel *kernel) {
    cl_kernel id = kernel->id;
    cl_device_id device = devices[ready_device(kernel)];
    cl_uint argument = pick(4), arguments;
    CHECK(clGetKernelInfo(id, CL_KERNEL_NUM_ARGS, sizeof arguments, &arguments, NULL));
    if (in_range) argument %= arguments;
    ASK(TEXT, CL_KERNEL_FUNCTION_NAME, clGetKernelInfo, id);
    ASK(BYTES, CL_KERNEL_NUM_ARGS, clGetKernelInfo, id);
    ASK(BYTES, CL_KERNEL_REFERENCE_COUNT, clGetKernelInfo, id);
    ASK(HANDLES, CL_KERNEL_CONTEXT, clGetKernelInfo, id);
    ASK(HANDLES, CL_KERNEL_PROGRAM, clGetKernelInfo, id);
    ASK(TEXT, CL_KERNEL_ATTRIBUTES, clGetKernelInfo, id);
    ASK(BYTES, CL_KERNEL_ARG_ADDRESS_QUALIFIER, clGetKernelArgInfo, id, argument);
    ASK(BYTES, CL_KERNEL_ARG_ACCESS_QUALIFIER, clGetKernelArgInfo, id, argument);
    ASK(BYTES, CL_KERNEL_ARG_TYPE_QUALIFIER, clGetKernelArgInfo, id, argument);
    ASK(TEXT, CL_KERNEL_ARG_TYPE_NAME, clGetKernelArgInfo, id, argument);
    ASK(TEXT, CL_KERNEL_ARG_NAME, clGetKernelArgInfo, id, argument);
    ASK(BYTES, CL_KERNEL_WORK_GROUP_SIZE, clGetKernelWorkGroupInfo, id, device);
    ASK(BYTES, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, clGetKernelWorkGroupInfo, id, device);
    ASK(BYTES, CL_KERNEL_LOCAL_MEM_SIZE, clGetKernelWorkGroupInfo, id, device);
    ASK(BYTES, CL_KERNEL_PRIVATE_MEM_SIZE, clGetKernelWorkGroupInfo, id, device);
    ASK(BYTES, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, clGetKernelWorkGroupInfo, id, device);
}

/* Drivers hold the program's lock here, or not, so only the status is asked for. */
static void CL_CALLBACK notify(cl_program id, void *data) {
    Program *program = data;
    printf("  notified of %s\n", program->id == id || !program->id ? "it" : "another");
    ASK(BYTES, CL_PROGRAM_BUILD_STATUS, clGetProgramBuildInfo, id, devices[0]);
    notified = 1;
}

static void create_from_il(Program *program) {
    char module[4096];
    cl_int status, constant = 40 + pick(2);
    FILE *file = fopen("ant.spv", "rb");
    CHECK(!file);
    size_t size = fread(module, 1, sizeof module, file);
    fclose(file);
    cl_program id = clCreateProgramWithIL(context, module, size, &status);
    CHECK(status);
    CHECK(clSetProgramSpecializationConstant(id, 1, sizeof constant, &constant));
    *program = (Program){.id = id, .references = 1};
    printf("create from IL with %d\n", constant);
}

static void create(Program *program) {
    if (il && pick(2)) return create_from_il(program);
    cl_int status;
    unsigned source = choose(COUNT(SOURCES));
    size_t lengths[] = {0, strlen(SOURCES[source][1])};
    cl_program id = clCreateProgramWithSource(context, 2, SOURCES[source], pick(2) ? lengths : NULL, &status);
    CHECK(status);
    *program = (Program){.id = id, .references = 1};
    printf("create from %u\n", source);
}

static void build(Program *program, int compiling) {
    unsigned all = (1u << device_count) - 1, set = subsets ? 1 + pick(all) : all;
    const char *options = spelled(OPTIONS[choose(COUNT(OPTIONS))]);
    int calls_back = pick(3) == 0;
    if (program->is_linked || (once && program->asked) || (!errors && program->kernels)) return;
    if (!errors) set |= program->asked;
    cl_device_id chosen[MAX_DEVICES], *list = chosen;
    cl_uint count = 0;
    for (unsigned i = 0; i < device_count; i++)
        if (set >> i & 1) chosen[count++] = devices[i];
    if (set == all && pick(2)) count = 0, list = NULL;
    void *data = calls_back || (errors && pick(12) == 0) ? program : NULL;

    printf("%s for %x with %s\n", compiling ? "compile" : "build", set, options ? options : "nothing");
    notified = 0;
    cl_int status = compiling
        ? clCompileProgram(program->id, count, list, options, 0, NULL, NULL, calls_back ? notify : NULL, data)
        : clBuildProgram(program->id, count, list, options, calls_back ? notify : NULL, data);
    for (int i = 0; calls_back && !status && !notified && i < 60000; i++) usleep(1000);
    printf("  status %d\n", status);
    for (Kernel *kernel = kernels; has_word("fragile") && kernel < kernels + SLOTS; kernel++) {
        if (kernel->program != program) continue;
        while (kernel->references--) CHECK(clReleaseKernel(kernel->id));
        *kernel = (Kernel){0};
        program->kernels--;
    }
    if (!program->kernels) {
        program->asked |= set, program->ready = set;
        program->holds = status ? NOTHING : compiling ? OBJECT : EXECUTABLE;
    }
    ask_program(program);
}

static void link_into(Program *program, Program *object) {
    cl_int status;
    int calls_back = pick(2);
    notified = 0;
    printf("link\n");
    cl_program id = clLinkProgram(context, 0, NULL, spelled(NULL), 1, &object->id, calls_back ? notify : NULL,
                                  calls_back ? program : NULL, &status);
    CHECK(status);
    for (int i = 0; calls_back && !notified && i < 60000; i++) usleep(1000);
    *program = (Program){id, 1, 0, 1, object->ready, object->ready, EXECUTABLE};
    ask_program(program);
}

static void adopt(Kernel *kernel, cl_kernel id, Program *program, const cl_int *status) {
    printf("new kernel: %d\n", *status);
    if (!id) return;
    *kernel = (Kernel){id, 1, program};
    program->kernels++;
    ask_kernel(kernel);
}

static void create_all(Kernel *kernel, Program *program) {
    cl_kernel made[2] = {0};
    cl_uint count = 0;
    printf("kernels: %d", clCreateKernelsInProgram(program->id, 0, NULL, &count));
    cl_int status = clCreateKernelsInProgram(program->id, errors ? 1 + pick(2) : 2, made, NULL);
    printf(" %u\n", count);
    adopt(kernel, status ? NULL : made[0], program, &status);
    if (!status && made[1]) CHECK(clReleaseKernel(made[1]));
}

static cl_uint references(cl_kernel kernel) {
    cl_uint own, contexts;
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_REFERENCE_COUNT, sizeof own, &own, NULL));
    CHECK(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof contexts, &contexts, NULL));
    return own + contexts;
}

static void launch(Kernel *kernel) {
    cl_command_queue queue = queues[ready_device(kernel)];
    cl_uint arguments, before = references(kernel->id);
    cl_int more = 100, value = 0;
    size_t size = 2;
    CHECK(clGetKernelInfo(kernel->id, CL_KERNEL_NUM_ARGS, sizeof arguments, &arguments, NULL));
    CHECK(clSetKernelArg(kernel->id, 0, sizeof out, &out));
    if (arguments == 3) {
        CHECK(clSetKernelArg(kernel->id, 1, 64, NULL));
        CHECK(clSetKernelArg(kernel->id, 2, sizeof more, &more));
    }
    cl_int status = clEnqueueNDRangeKernel(queue, kernel->id, 1, NULL, &size, &size, 0, NULL, NULL);
    CHECK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    CHECK(clFinish(queue));
    printf("launch: %d, value %d\n", status, value);
    /* The driver's threads drop their references a little later. */
    for (int i = 0; i < 2000 && references(kernel->id) > before; i++) usleep(1000);
}

static void forget_if_unused(Program *program) {
    if (!program->references && !program->kernels) *program = (Program){0};
}

static void program_step(Program *program, Kernel *kernel) {
    cl_int status;
    Program *other = &programs[pick(SLOTS)];
    unsigned what = pick(10);
    if (!program->id) {
        int links = other->holds == OBJECT && other->ready == (1u << device_count) - 1;
        links ? link_into(program, other) : create(program);
    } else if (what == 0 || !program->references) {
        printf("retain program: %d\n", clRetainProgram(program->id));
        program->references++;
    } else if (what <= 2) {
        if (held && program->references == 1 && program->kernels) return;
        printf("release program: %d\n", clReleaseProgram(program->id));
        program->references--;
        forget_if_unused(program);
    } else if (what == 3) {
        printf("ask program\n");
        ask_program(program);
    } else if (what == 4 || (program->holds == NOTHING && what < 9)) {
        build(program, objects && pick(2) && (program->references == 1 || !has_word("sole")));
    } else if (!kernel->id && program->holds == EXECUTABLE && what == 5) {
        create_all(kernel, program);
    } else if (!kernel->id && (program->holds == EXECUTABLE || !program->asked)) {
        adopt(kernel, clCreateKernel(program->id, NAMES[pick(COUNT(NAMES))], &status), program, &status);
    }
}

static void kernel_step(Kernel *kernel) {
    cl_int status;
    Kernel *other = &kernels[pick(SLOTS)];
    unsigned what = pick(8);
    if (what == 0) {
        printf("retain kernel: %d\n", clRetainKernel(kernel->id));
        kernel->references++;
    } else if (what <= 4) {
        printf("release kernel: %d\n", clReleaseKernel(kernel->id));
        if (--kernel->references) return;
        kernel->program->kernels--;
        forget_if_unused(kernel->program);
        *kernel = (Kernel){0};
    } else if (what == 5 && !other->id && !has_word("no-clCloneKernel")) {
        adopt(other, clCloneKernel(kernel->id, &status), kernel->program, &status);
    } else {
        launch(kernel);
        ask_kernel(kernel);
        ask_program(kernel->program);
    }
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    state = strtoull(argv[1], NULL, 10);
    device_count = find_devices(devices);
    words = argv + 3;
    errors = has_word("errors"), subsets = has_word("subsets"), objects = has_word("objects");
    once = has_word("once"), swapped = has_word("swapped"), il = has_word("il");
    addresses = has_word("addresses"), unknown = has_word("unknown");
    held = has_word("held"), in_range = has_word("in-range");
    for (char **word = words; *word; word++)
        if (strchr(*word, '=')) assignment = *word;
    if (has_word("sub")) {
        cl_device_partition_property equally[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
        CHECK(clCreateSubDevices(devices[0], equally, MAX_DEVICES, devices, &device_count));
    }
    cl_int status, zero = 0;
    context = clCreateContext(NULL, device_count, devices, NULL, NULL, &status);
    CHECK(status);
    for (unsigned i = 0; i < device_count; i++) {
        queues[i] = clCreateCommandQueue(context, devices[i], 0, &status);
        CHECK(status);
    }
    out = buffer_of(context, &zero, sizeof zero);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int step = 0, steps = atoi(argv[2]); step < steps; step++) {
        if (unknown && step == steps / 2) count_kernels = fetch(devices[0], "clCountKernelsTEST");
        if (assignment && step == steps / 2) putenv(strdup(assignment));
        if (assignment && step == steps * 3 / 4) unsetenv(strtok(assignment, "="));
        Program *program = &programs[pick(SLOTS)];
        Kernel *kernel = &kernels[pick(SLOTS)];
        kernel->id && pick(2) ? kernel_step(kernel) : program_step(program, kernel);
    }
    return 0;
}
