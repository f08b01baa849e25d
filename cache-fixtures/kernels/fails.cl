// Does not compile, and so is not in the manifest.
kernel void broken(global int *values) {
    values[0] = undeclared_name;
}
