// The slab of displacement 0, which is all that an unpooled network needs, in one warp's registers.
//
// A lane owns a column. Sums across the columns are shuffles, as a table says, and sums down the
// rows are written out by columns.py, so any filter, stride or padding fits. Warps never wait for
// one another. Those of a block have tasks with the same images, and share them in the L1 cache.
//
// With RECORDS, a warp takes one image with itself, and writes its summaries. With SUMMED, plane 1
// holds K + Theta, as in sheets.cu.

constexpr int PAIRS = X_EACH * Z_EACH, WARPS_PER_TASK = RECORDS ? 2 : 4 / PAIRS;

struct Step { int kind, offset, table; };  // the offset is of summaries, or of a tensor
struct Cells { float of[PAIRS][PLANES]; };

INLINE Cells operator+(Cells a, const Cells& b) {
    UNROLLED for (int p = 0; p < PAIRS; ++p) UNROLLED for (int k = 0; k < PLANES; ++k)
        a.of[p][k] += b.of[p][k];
    return a;
}

template <int COUNT> INLINE Couple read(const Two* from) {
    return COUNT == 2 ? *reinterpret_cast<const Couple*>(from) : Couple{{*from}};
}

// One pass, for this lane. With CENTRED, the column itself is under the filter, besides its TAPS.
template <class Recipe, int TAPS, bool CENTRED, int SIDE> struct Pass {
    int lanes[TAPS + 1];
    float present[TAPS + 1], constants[3];
    Two *x_summaries, *z_summaries;

    INLINE Pass(const Step& step, const int* tables, const float* numbers, Two* x, Two* z) {
        const int lane = threadIdx.x % WARP;
        UNROLLED for (int t = 0; t < TAPS; ++t) {
            const int source = tables[step.table + t * WARP + lane];
            lanes[t] = source < 0 ? lane : source, present[t] = source >= 0;
        }
        UNROLLED for (int k = 0; k < 3; ++k) constants[k] = numbers[k];
        const int first = 2 * (step.offset + min(lane, SIDE - 1));
        x_summaries = x + first, z_summaries = z + first;
    }

    INLINE Cells across(const Cells& row) const {
        Cells sum = CENTRED ? row : Cells{};
        UNROLLED for (int p = 0; p < PAIRS; ++p) UNROLLED for (int k = 0; k < PLANES; ++k)
            UNROLLED for (int t = 0; t < TAPS; ++t) {
                const float other = __shfl_sync(ALL_LANES, row.of[p][k], lanes[t]);
                sum.of[p][k] = fmaf(present[t], other, sum.of[p][k]);
            }
        return sum;
    }

    INLINE Cells finish(int row, Cells sum, const Cells& skip) const {
        Couple x = {}, z = {};
        if (Recipe::activates && !RECORDS) {
            x = read<X_EACH>(x_summaries + 2 * row * SIDE);
            z = read<Z_EACH>(z_summaries + 2 * row * SIDE);
        }
        UNROLLED for (int p = 0; p < PAIRS; ++p)
            Recipe::finish(sum.of[p], skip.of[p], constants, x.image[p / Z_EACH].of,
                           z.image[p % Z_EACH].of);
        if (Recipe::activates && RECORDS && threadIdx.x % WARP < SIDE)
            x_summaries[2 * row * SIDE] = x.image[0];
        return sum;
    }
};

// `weights` are the rows' and then the columns'. `sums` is the tensor's cell, at the first pair.
template <int COUNT>
INLINE void read_out(const Cells (&rows)[ROWS], const float* weights, double* sums) {
    const int lane = threadIdx.x % WARP;
    UNROLLED for (int p = 0; p < PAIRS; ++p) UNROLLED for (int k = 0; k < PLANES; ++k) {
        float sum = 0;
        UNROLLED for (int r = 0; r < COUNT; ++r) {
            const float* cell = rows[r].of[p];
            sum = fmaf(weights[r], SUMMED && k ? cell[k] - cell[0] : cell[k], sum);
        }
        sum = sum_of_lanes(sum * weights[WARP + lane]);
        if (lane == 0) sums[4 * k + p] = sum;
    }
}

extern "C" __global__ void __launch_bounds__(WARPS * WARP, 1) run_columns(
    const int* __restrict__ tasks, INPUT_PARAMETERS,
    float* x_summaries, float* z_summaries, int summary_size, int slots,
    const int* __restrict__ step_words, const float* __restrict__ constants, int step_count,
    const int* __restrict__ tables, const float* __restrict__ weights,
    double* __restrict__ tensors, int tensor_cells, int task_count) {
    // The shuffle tells the compiler that a warp's lanes never part.
    const int warp = blockIdx.x * WARPS + __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
    const long long task = warp / WARPS_PER_TASK;
    if (task >= task_count) return;
    const long long x = tasks[2 * task], z = tasks[2 * task + 1];
    const int first_pair = warp % WARPS_PER_TASK * (RECORDS ? 3 : PAIRS);
    const int a = first_pair / 2, b = first_pair % 2, column = min(threadIdx.x % WARP, WIDTH - 1);

    Cells v[BUFFERS][ROWS] = {};
    if (PRODUCTS) {
        static_assert(!PRODUCTS || RECORDS);
        const float* cov = x_input + 2 * (x * x_stride + z * z_stride)
            + (2 * column + a) * pitch + 2 * column + b;
        UNROLLED for (int r = 0; r < HEIGHT; ++r)
            v[0][r].of[0][0] = cov[r * (x_row_stride + z_row_stride)];
    } else {
        auto left = reinterpret_cast<const Two*>(x_input + 2 * x * x_stride) + 2 * column + a;
        auto right = reinterpret_cast<const Two*>(z_input + 2 * z * z_stride) + 2 * column + b;
        ROLLED for (int slot = 0; slot < slots; ++slot) {
            UNROLLED for (int r = 0; r < HEIGHT; ++r) {
                const Couple xs = read<X_EACH>(left + 2 * r * WIDTH);
                const Couple zs = read<Z_EACH>(right + 2 * r * WIDTH);
                UNROLLED for (int p = 0; p < PAIRS; ++p) {
                    float& cov = v[0][r].of[p][0];
                    cov = add_channels(cov, xs.image[p / Z_EACH], zs.image[p % Z_EACH]);
                }
            }
            left += 2 * HEIGHT * WIDTH, right += 2 * HEIGHT * WIDTH;
        }
    }
    if (SUMMED)
        UNROLLED for (int r = 0; r < HEIGHT; ++r) UNROLLED for (int p = 0; p < PAIRS; ++p)
            v[0][r].of[p][PLANES - 1] = v[0][r].of[p][0];

    Two* const x_own = reinterpret_cast<Two*>(x_summaries) + 2 * x * summary_size + a;
    Two* const z_own = reinterpret_cast<Two*>(z_summaries) + 2 * z * summary_size + b;
    double* const sums = tensors + task * tensor_cells * PLANES * 4 + first_pair;
    ROLLED for (int n = 0; n < step_count; ++n) {
        const Step step = reinterpret_cast<const Step*>(step_words)[n];
#define PASS(...) const Pass<__VA_ARGS__> pass(step, tables, constants + 3 * n, x_own, z_own)
#define READ_OUT(count, rows) \
    read_out<count>(rows, weights + step.table, sums + step.offset * PLANES * 4)
        switch (step.kind) {
            EACH_STEP
            default: __builtin_unreachable();
        }
    }
}
