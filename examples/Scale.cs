// Loads clstash's layer from C#. Any binding, such as Cloo, can stand where the OpenCL calls do.
using System;
using System.IO;
using System.Runtime.InteropServices;

static class Scale
{
    [DllImport("libc")] static extern int setenv(string name, string value, int overwrite);

    static void Main()
    {
        // Environment.SetEnvironmentVariable doesn't reach native code on every runtime.
        setenv("OPENCL_LAYERS", Path.Combine(AppContext.BaseDirectory, "libclstash_layer.so"), 0);

        Check(clGetPlatformIDs(1, out var platform, IntPtr.Zero));
        Check(clGetDeviceIDs(platform, AllDevices, 1, out var device, IntPtr.Zero));
        var context = clCreateContext(IntPtr.Zero, 1, ref device, IntPtr.Zero, IntPtr.Zero, out var status);
        Check(status);
        string[] source = { "kernel void scale(global int *x) { x[get_global_id(0)] *= 3; }" };
        var program = clCreateProgramWithSource(context, 1, source, IntPtr.Zero, IntPtr.Zero);
        Check(clBuildProgram(program, 0, IntPtr.Zero, "", IntPtr.Zero, IntPtr.Zero));

        int[] numbers = { 0, 1, 2, 3 };
        var count = (IntPtr)numbers.Length;
        var size = (IntPtr)(numbers.Length * sizeof(int));
        var queue = clCreateCommandQueue(context, device, 0, IntPtr.Zero);
        var buffer = clCreateBuffer(context, CopyHostPointer, size, numbers, IntPtr.Zero);
        var kernel = clCreateKernel(program, "scale", IntPtr.Zero);
        Check(clSetKernelArg(kernel, 0, (IntPtr)IntPtr.Size, ref buffer));
        Check(clEnqueueNDRangeKernel(queue, kernel, 1, IntPtr.Zero, ref count, IntPtr.Zero, 0, IntPtr.Zero, IntPtr.Zero));
        Check(clEnqueueReadBuffer(queue, buffer, 1, IntPtr.Zero, size, numbers, 0, IntPtr.Zero, IntPtr.Zero));
        Console.WriteLine(string.Join(" ", numbers));
    }

    static void Check(int status)
    {
        if (status != 0) throw new InvalidOperationException($"OpenCL error {status}");
    }

    const string OpenCL = "libOpenCL.so.1";
    const ulong AllDevices = 0xFFFFFFFF, CopyHostPointer = 1 << 5;

    [DllImport(OpenCL)] static extern int clGetPlatformIDs(uint room, out IntPtr platform, IntPtr count);
    [DllImport(OpenCL)] static extern int clGetDeviceIDs(IntPtr platform, ulong type, uint room, out IntPtr device, IntPtr count);
    [DllImport(OpenCL)] static extern IntPtr clCreateContext(IntPtr properties, uint count, ref IntPtr device, IntPtr callback, IntPtr data, out int status);
    [DllImport(OpenCL)] static extern IntPtr clCreateProgramWithSource(IntPtr context, uint count, string[] strings, IntPtr lengths, IntPtr status);
    [DllImport(OpenCL)] static extern int clBuildProgram(IntPtr program, uint count, IntPtr devices, string options, IntPtr callback, IntPtr data);
    [DllImport(OpenCL)] static extern IntPtr clCreateCommandQueue(IntPtr context, IntPtr device, ulong properties, IntPtr status);
    [DllImport(OpenCL)] static extern IntPtr clCreateBuffer(IntPtr context, ulong flags, IntPtr size, int[] contents, IntPtr status);
    [DllImport(OpenCL)] static extern IntPtr clCreateKernel(IntPtr program, string name, IntPtr status);
    [DllImport(OpenCL)] static extern int clSetKernelArg(IntPtr kernel, uint index, IntPtr size, ref IntPtr value);
    [DllImport(OpenCL)] static extern int clEnqueueNDRangeKernel(IntPtr queue, IntPtr kernel, uint dimensions, IntPtr offset, ref IntPtr global, IntPtr local, uint waits, IntPtr list, IntPtr done);
    [DllImport(OpenCL)] static extern int clEnqueueReadBuffer(IntPtr queue, IntPtr buffer, uint blocking, IntPtr offset, IntPtr size, [Out] int[] into, uint waits, IntPtr list, IntPtr done);
}
