// Pools what sheets.cu has kept into a tensor, in an order that depends on the plan alone.
//
// A team of threads sums one cell of the tensor: one thread, or a warp for a readout. An axis's
// table has the first term of each index, and then each term's place among the kept cells.

struct alignas(16) Cell { float of[2][PLANES][2]; };  // x, plane, z

extern "C" __global__ void __launch_bounds__(THREADS, 1) gather(
    const float* __restrict__ kept, int kept_cells, int source, int pitch,
    const int* __restrict__ rows, const float* __restrict__ row_weights, int height,
    const int* __restrict__ cols, const float* __restrict__ col_weights, int width,
    double* __restrict__ tensors, int tensor_cells, int target, int task_count) {
    const long long item = ((long long)blockIdx.x * THREADS + threadIdx.x) / TEAM;
    const long long task = item / (height * width);
    if (task >= task_count) return;
    const int at = item % (height * width), i = at / width, j = at % width;
    const Cell* cells = reinterpret_cast<const Cell*>(kept) + task * kept_cells + source;

    Total totals[PLANES][4] = {};
    for (int c = cols[j] + threadIdx.x % TEAM; c < cols[j + 1]; c += TEAM)
        for (int r = rows[i]; r < rows[i + 1]; ++r) {
            const Cell cell = cells[rows[r] * pitch + cols[c]];
            const Total weight = row_weights[r] * col_weights[c];
            UNROLLED for (int k = 0; k < PLANES; ++k) UNROLLED for (int p = 0; p < 4; ++p)
                totals[k][p] += weight * cell.of[p / 2][k][p % 2];
        }
    double* sums = tensors + (task * tensor_cells + target + at) * PLANES * 4;
    UNROLLED for (int k = 0; k < PLANES; ++k) UNROLLED for (int p = 0; p < 4; ++p) {
        if (TEAM > 1) totals[k][p] = sum_of_lanes(totals[k][p]);
        // Plane 1 was K + Theta.
        if (threadIdx.x % TEAM == 0) sums[4 * k + p] = totals[k][p] - (k ? totals[0][p] : 0);
    }
}
