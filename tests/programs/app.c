/* An application that carries out its arguments in order.
 *
 *     from-type            as the first word: make the context from the device's type
 *     source TEXT          create a program whose kernel `k` writes one int
 *     il FILE VALUE        create one from SPIR-V, with specialisation constant 1 set to VALUE
 *     by-address           from now on, fetch the functions for SPIR-V by address
 *     fetch NAME           fetch a function by address; prints "absent" if there is none
 *     variable NAME VALUE  set a program-scope int through Intel's pointer to it
 *     count-kernels        prints "kernels N", as extension_layer.c's function says
 *     build OPTIONS        build it; prints "build STATUS" if that fails
 *     link HEADER          compile it with HEADER embedded as "h.h", and go on with it linked
 *     reload               go on with a program made from its binary
 *     save FILE            write its binary to FILE
 *     load FILE            go on with a program made from the binary in FILE
 *     names                prints "names A;B": its kernels
 *     launch LOCAL         launch `k` as one group of LOCAL; prints "value N"
 *     enqueue COUNT        launch it COUNT times; prints "millis N"
 *     cycles COUNT         create, build, launch and release it COUNT times; prints "heap BYTES"
 *     threads COUNT        do five such cycles on each of COUNT threads at once
 *     tasks                prints "tasks N": how many threads the process has
 *     fork                 a child process queries and releases the program while a thread is busy
 *     system COMMAND       run a shell command
 *     adopt                become the parent of orphans, as a container's first process is
 *     reap                 wait until no child is left; prints "children N": how many there were
 *     forbid HOW           from now on a new process is "refused", as under `ulimit -u`, or "fatal"
 *     fill                 take the device's memory in parts of 256 MiB; prints "parts N"
 *     _exit                end at once, with no handler run
 */
#include "common.h"
#include <dirent.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static Gear gear;
static const char *source;
static cl_program program;
static atomic_int forking;
static __typeof__(clCreateProgramWithIL) *create_with_il = clCreateProgramWithIL;
static __typeof__(clSetProgramSpecializationConstant) *set_constant = clSetProgramSpecializationConstant;

static cl_program create(const char *text) {
    cl_int status;
    cl_program made = clCreateProgramWithSource(gear.context, 1, &text, NULL, &status);
    CHECK(status);
    return made;
}

static int launch(cl_program built, size_t local, long count, double *millis) {
    cl_int status, value = 0;
    cl_kernel kernel = clCreateKernel(built, "k", &status);
    CHECK(status);
    cl_mem out = buffer_of(gear.context, &value, sizeof value);
    CHECK(clSetKernelArg(kernel, 0, sizeof out, &out));
    double start = now_ms();
    for (long i = 1; i <= count; i++) {
        CHECK(clEnqueueNDRangeKernel(gear.queue, kernel, 1, NULL, &local, &local, 0, NULL, NULL));
        if (i % 256 == 0) CHECK(clFinish(gear.queue));
    }
    CHECK(clEnqueueReadBuffer(gear.queue, out, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    if (millis) *millis = now_ms() - start;
    CHECK(clReleaseMemObject(out));
    CHECK(clReleaseKernel(kernel));
    return value;
}

static void *cycles(void *count) {
    intptr_t sum = 0;
    for (intptr_t i = 0; i < (intptr_t)count; i++) {
        cl_program made = create(source);
        CHECK(clBuildProgram(made, 0, NULL, "", NULL, NULL));
        sum += launch(made, 1, 1, NULL);
        CHECK(clReleaseProgram(made));
    }
    return (void *)sum;
}

static void threads(int count) {
    pthread_t ids[count];
    intptr_t total = 0;
    for (int i = 0; i < count; i++) CHECK(pthread_create(&ids[i], NULL, cycles, (void *)5));
    for (int i = 0; i < count; i++) {
        void *sum;
        CHECK(pthread_join(ids[i], &sum));
        total += (intptr_t)sum;
    }
    printf("total %ld\n", (long)total);
}

static void from_il(const char *path, cl_int value) {
    static char module[1 << 16];
    cl_int status;
    FILE *file = fopen(path, "rb");
    CHECK(!file);
    program = create_with_il(gear.context, module, fread(module, 1, sizeof module, file), &status);
    CHECK(status);
    CHECK(set_constant(program, 1, sizeof value, &value));
    fclose(file);
}

static void set_variable(const char *name, cl_int value) {
    cl_int (*find)(cl_device_id, cl_program, const char *, size_t *, void **) =
        fetch(gear.device, "clGetDeviceGlobalVariablePointerINTEL");
    void *variable;
    CHECK(find(gear.device, program, name, NULL, &variable));
    memcpy(variable, &value, sizeof value);
}

static void compile_and_link(const char *text) {
    cl_int status;
    const char *name = "h.h";
    cl_program header = create(text), object = program;
    CHECK(clCompileProgram(object, 0, NULL, "", 1, &header, &name, NULL, NULL));
    program = clLinkProgram(gear.context, 0, NULL, "", 1, &object, NULL, NULL, &status);
    CHECK(status);
    CHECK(clReleaseProgram(header));
    CHECK(clReleaseProgram(object));
}

static unsigned char binary[8 << 20];

static size_t take_binary(void) {
    size_t size;
    unsigned char *room = binary;
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    CHECK(size > sizeof binary);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof room, &room, NULL));
    return size;
}

static void load_binary(size_t size) {
    cl_int status;
    const unsigned char *start = binary;
    program = clCreateProgramWithBinary(gear.context, 1, &gear.device, &size, &start, NULL, &status);
    CHECK(status);
}

/* The driver takes no lock for this query, so only a layer's could be inherited. */
static void *query(void *unused) {
    cl_context context;
    do CHECK(clGetProgramInfo(program, CL_PROGRAM_CONTEXT, sizeof context, &context, NULL));
    while (forking);
    return unused;
}

static void fork_often(void) {
    pthread_t busy;
    forking = 1;
    CHECK(pthread_create(&busy, NULL, query, NULL));
    for (int i = 0, status; i < 100; i++) {
        if (fork() == 0) {
            forking = 0;
            alarm(60);
            query(NULL);
            _exit(0);
        }
        wait(&status);
        CHECK(status);
    }
    forking = 0;
    CHECK(pthread_join(busy, NULL));
}

static int tasks(void) {
    int count = 0;
    DIR *dir = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(dir));) count += task->d_name[0] != '.';
    closedir(dir);
    return count;
}

/* The C library makes processes and threads with clone, once it finds that there is no clone3. */
static void forbid_processes(unsigned action) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(steps), steps}));
}

/* A driver takes a buffer's memory at its first use. */
static int fill_device(void) {
    for (int parts = 0;; parts++) {
        cl_mem part = clCreateBuffer(gear.context, 0, 256 << 20, NULL, NULL);
        if (!part || clEnqueueFillBuffer(gear.queue, part, "", 1, 0, 1, 0, NULL, NULL)) return parts;
        if (clFinish(gear.queue)) return parts;
    }
}

static Gear gear_from_type(cl_device_id device) {
    cl_int status;
    cl_device_type type;
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, 0, 0};
    CHECK(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
    CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof properties[1], &properties[1], NULL));
    Gear made = {device, clCreateContextFromType(properties, type, NULL, NULL, &status), NULL};
    CHECK(status);
    made.queue = clCreateCommandQueue(made.context, device, 0, &status);
    CHECK(status);
    return made;
}

int main(int argc, char **argv) {
    int from_type = argc > 1 && !strcmp(argv[1], "from-type");
    gear = from_type ? gear_from_type(first_device()) : gear_for(first_device());
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char **word = argv + 1 + from_type; word < argv + argc;) {
        const char *verb = *word++;
#define IS(name) (!strcmp(verb, name))
        if (IS("source")) {
            program = create(source = *word++);
        } else if (IS("il")) {
            from_il(word[0], atoi(word[1]));
            word += 2;
        } else if (IS("by-address")) {
            create_with_il = fetch(gear.device, "clCreateProgramWithILKHR");
            set_constant = fetch(gear.device, "clSetProgramSpecializationConstant") ?: set_constant;
        } else if (IS("fetch")) {
            if (!fetch(gear.device, *word++)) printf("absent\n");
        } else if (IS("variable")) {
            set_variable(word[0], atoi(word[1]));
            word += 2;
        } else if (IS("count-kernels")) {
            cl_int (*count)(cl_program) = fetch(gear.device, "clCountKernelsTEST");
            printf("kernels %d\n", count(program));
        } else if (IS("build")) {
            cl_int status = clBuildProgram(program, 0, NULL, *word++, NULL, NULL);
            if (status) printf("build %d\n", status);
        } else if (IS("link")) {
            compile_and_link(*word++);
        } else if (IS("reload")) {
            load_binary(take_binary());
        } else if (IS("save")) {
            FILE *file = fopen(*word++, "wb");
            fwrite(binary, 1, take_binary(), file);
            CHECK(fclose(file));
        } else if (IS("load")) {
            FILE *file = fopen(*word++, "rb");
            load_binary(fread(binary, 1, sizeof binary, file));
            CHECK(fclose(file));
        } else if (IS("names")) {
            char names[256];
            CHECK(clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, sizeof names, names, NULL));
            printf("names %s\n", names);
        } else if (IS("launch")) {
            printf("value %d\n", launch(program, atoi(*word++), 1, NULL));
        } else if (IS("enqueue")) {
            double millis;
            launch(program, 1, atol(*word++), &millis);
            printf("millis %.3f\n", millis);
        } else if (IS("cycles")) {
            cycles((void *)atol(*word++));
            struct mallinfo2 heap = mallinfo2();
            printf("heap %zu\n", heap.uordblks + heap.hblkhd);
        } else if (IS("threads")) {
            threads(atoi(*word++));
        } else if (IS("tasks")) {
            printf("tasks %d\n", tasks());
        } else if (IS("fork")) {
            fork_often();
        } else if (IS("system")) {
            CHECK(system(*word++));
        } else if (IS("adopt")) {
            CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1));
        } else if (IS("reap")) {
            int count = 0;
            while (waitpid(-1, NULL, __WALL) > 0) count++;
            printf("children %d\n", count);
        } else if (IS("forbid")) {
            int is_fatal = !strcmp(*word++, "fatal");
            forbid_processes(is_fatal ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EAGAIN);
        } else if (IS("fill")) {
            printf("parts %d\n", fill_device());
        } else if (IS("_exit")) {
            _exit(0);
        } else {
            fprintf(stderr, "unknown word: %s\n", verb);
            return 2;
        }
    }
    return 0;
}
