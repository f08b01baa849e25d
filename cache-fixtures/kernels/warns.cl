// Compiles, with a warning that a hit must repeat.
#warning "this kernel rounds towards zero"

kernel void halve(global int *values) {
    values[get_global_id(0)] /= 2;
}
