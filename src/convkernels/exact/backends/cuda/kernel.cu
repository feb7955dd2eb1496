// Runs one stage of a program (plan/program.py) on some of its slabs.
//
// Images come in couples. A block owns the four pairs that a couple of x makes with a couple of z,
// and takes them through one slab after another. No other block touches their tensors, so there
// are no atomics, and every sum has a fixed order.
//
// source.py defines `real`, the constants in capitals and the recipes. tables.py writes the tables.

struct alignas(16) Quad { real of[4]; };  // pair p is x number p / 2 with z number p % 2
struct Cell { Quad plane[PLANES]; };      // K, and the NTK if it is wanted
struct Sum { double of[PLANES][4]; };     // a tensor's cell

#define EACH_NUMBER for (int k = 0; k < PLANES; ++k) for (int p = 0; p < 4; ++p)

extern __shared__ Quad chip[];

INLINE Cell operator+(Cell a, const Cell& b) {
    EACH_NUMBER a.plane[k].of[p] += b.plane[k].of[p];
    return a;
}

INLINE void add_weighted(Cell& total, const Cell& cell, real weight) {
    EACH_NUMBER total.plane[k].of[p] = FMA(cell.plane[k].of[p], weight, total.plane[k].of[p]);
}

INLINE void accumulate(Sum& sum, const Cell& cell) {
    EACH_NUMBER sum.of[k][p] += cell.plane[k].of[p];
}

// The records of one line of a step's rows or columns.
struct Line {
    const int* first;
    int count;
};

// What every step needs: the tables, the block's own memory, and the current slab.
struct Frame {
    const int* words;
    const real* numbers;  // the weights and gains, at the same indices as their words
    Quad* cells;          // for each plane: one cell of zeros, then the slab's buffers
    int capacity;         // of a plane
    Sum* tensors;
    int row_line, col_line, pitch, area;

    INLINE Line line(int table, int number) const {
        return {words + words[table + 2 * number], words[table + 2 * number + 1]};
    }
    INLINE Line rows(const int* step) const { return line(step[STEP_ROWS], row_line); }
    INLINE Line cols(const int* step) const { return line(step[STEP_COLS], col_line); }
    INLINE real number(const int* word) const { return numbers[word - words]; }
    INLINE int buffer(int number) const { return 1 + number * area; }

    INLINE Cell read(int at) const {
        Cell cell;
        for (int k = 0; k < PLANES; ++k) cell.plane[k] = cells[k * capacity + at];
        return cell;
    }
    INLINE void write(int at, const Cell& cell) const {
        for (int k = 0; k < PLANES; ++k) cells[k * capacity + at] = cell.plane[k];
    }
};

template <class Source>
INLINE void load(const Frame& f, const int* step, Source source) {
    const Line rows = f.rows(step), cols = f.cols(step);
    const int size = LINK_SOURCES + 1, target = f.buffer(step[STEP_TARGET]);
    for (int item = threadIdx.x; item < rows.count * cols.count; item += blockDim.x) {
        const int r = item / cols.count, c = item % cols.count;
        f.write(target + r * f.pitch + c, source(rows.first + r * size, cols.first + c * size));
    }
}

// A couple of images is (channels, H, W, 2).
INLINE void load_images(const Frame& f, const int* step, const real* x, const real* z,
                        long long channel_stride) {
    const int width = step[STEP_WIDTH], channels = step[STEP_CHANNELS];
    load(f, step, [&](const int* row, const int* col) {
        const real* a = x + 2 * (row[LINK_X] * width + col[LINK_X]);
        const real* b = z + 2 * (row[LINK_Z] * width + col[LINK_Z]);
        Cell cell = {};
        real* cov = cell.plane[0].of;
        for (int n = 0; n < channels; ++n, a += channel_stride, b += channel_stride)
            for (int p = 0; p < 4; ++p) cov[p] = FMA(a[p / 2], b[p % 2], cov[p]);
        return cell;
    });
}

INLINE long long source_index(const int* step, const int* row, const int* col) {
    return (long long)row[LINK_SOURCES] * step[STEP_WIDTH] + col[LINK_SOURCES];
}

// cuBLAS has left the covariances as (row links, column links, x, z).
INLINE void load_products(const Frame& f, const int* step, const real* products,
                          long long cell_stride, long long x_stride, long long z_stride) {
    load(f, step, [&](const int* row, const int* col) {
        const real* cov = products + source_index(step, row, col) * cell_stride;
        Cell cell = {};
        for (int p = 0; p < 4; ++p) cell.plane[0].of[p] = cov[p / 2 * x_stride + p % 2 * z_stride];
        return cell;
    });
}

INLINE void load_tensor(const Frame& f, const int* step) {
    load(f, step, [&](const int* row, const int* col) {
        const Sum& sum = f.tensors[step[STEP_OFFSET] + source_index(step, row, col)];
        Cell cell;
        EACH_NUMBER cell.plane[k].of[p] = real(sum.of[k][p]);
        return cell;
    });
}

// A thread takes STRIP rows of one column. It sums each source row across the filter once, and
// adds that to the running sums of all the cells that the row lies under.
//
// The time follows the number of instructions: about 41 for a cell of a 3x3 ReLU NNGP, and 60 with
// the NTK. tests/backends/cuda/nvrtc.py counts them without a GPU.
template <class Recipe>
INLINE void run_pass(const Frame& f, const int* step, Quad* x_summaries, Quad* z_summaries) {
    constexpr int taps = Recipe::down, wide = Recipe::across, size = LINK_SOURCES + taps;
    constexpr int outside = -2 * MOST_CELLS;  // stays negative in any index, so reads the zeros
    const Line rows = f.rows(step), cols = f.cols(step);
    const int source = f.buffer(step[STEP_SOURCE]), target = f.buffer(step[STEP_TARGET]);
    const int skip = f.buffer(step[STEP_SKIP]), width = step[STEP_WIDTH];
    const real constants[] = {
        f.number(step + STEP_GAIN), f.number(step + STEP_BIAS), f.number(step + STEP_SKIP_GAIN)};
    const bool record = RECORDS && f.row_line == 0 && f.col_line == 0;
    const unsigned items = (rows.count + STRIP - 1u) / STRIP * cols.count;

    for (unsigned item = threadIdx.x; item < items; item += blockDim.x) {
        const int top = item / cols.count * STRIP, c = item % cols.count;
        const int* col = cols.first + c * (LINK_SOURCES + wide);
        const int x_col = step[STEP_OFFSET] + col[LINK_X], z_col = step[STEP_OFFSET] + col[LINK_Z];
        int across[wide];
        for (int t = 0; t < wide; ++t)
            across[t] = col[LINK_SOURCES + t] < 0 ? outside : source + col[LINK_SOURCES + t];
        Cell running[taps] = {};  // number t is the sum of the last (taps - t) source rows
        auto add_row = [&](int under) {
            const int start = under < 0 ? outside : under * f.pitch;
            Cell sum = f.read(max(start + across[0], 0));
            for (int t = 1; t < wide; ++t) sum = sum + f.read(max(start + across[t], 0));
            for (int t = 1; t < taps; ++t) running[t - 1] = running[t] + sum;
            running[taps - 1] = sum;
        };

        const int* row = rows.first + top * size;
        const int bottom = min(top + STRIP, rows.count);
#pragma unroll 1
        for (int r = top; r < bottom; ++r, row += size) {
            const int x_at = row[LINK_X] * width + x_col, z_at = row[LINK_Z] * width + z_col;
            Quad x = {}, z = {};  // two numbers for each image of the couple
            if (Recipe::activates && !record) x = x_summaries[x_at], z = z_summaries[z_at];

#pragma unroll 1
            for (int t = r == top ? 0 : row[LINK_KEPT]; t < taps - 1; ++t)
                add_row(row[LINK_SOURCES + t]);
            add_row(row[LINK_SOURCES + taps - 1]);

            Cell cell = running[0], other = {};
            if (Recipe::skips) other = f.read(skip + row[LINK_SKIP] * f.pitch + col[LINK_SKIP]);
#pragma unroll
            for (int p = 0; p < 4; ++p) {
                real own[PLANES], joining[PLANES];
                real a[] = {x.of[p / 2 * 2], x.of[p / 2 * 2 + 1]};
                real b[] = {z.of[p % 2 * 2], z.of[p % 2 * 2 + 1]};
                for (int k = 0; k < PLANES; ++k)
                    own[k] = cell.plane[k].of[p], joining[k] = other.plane[k].of[p];
                Recipe::finish(own, joining, constants, a, b, record);
                for (int k = 0; k < PLANES; ++k) cell.plane[k].of[p] = own[k];
                if (record && p / 2 == p % 2) x.of[p / 2 * 2] = a[0], x.of[p / 2 * 2 + 1] = a[1];
            }
            if (Recipe::activates && record) x_summaries[x_at] = x;
            f.write(target + r * f.pitch + c, cell);
        }
    }
}

// What the slab adds to one cell of a tensor, from every `stride`-th column, starting at `first`.
INLINE Cell pooled(const Frame& f, int source, const int* row, const int* col, int first,
                   int stride) {
    Cell total = {};
    for (int c = col[GROUP_START] + first; c < col[GROUP_STOP]; c += stride) {
        Cell column = {};
        for (int r = row[GROUP_START]; r < row[GROUP_STOP]; ++r)
            add_weighted(column, f.read(source + f.words[r] * f.pitch + f.words[c]), f.numbers[r]);
        add_weighted(total, column, f.numbers[c]);
    }
    return total;
}

// A thread for each cell of the tensor that the slab adds to.
INLINE void run_pool(const Frame& f, const int* step) {
    const Line rows = f.rows(step), cols = f.cols(step);
    for (int item = threadIdx.x; item < rows.count * cols.count; item += blockDim.x) {
        const int* row = rows.first + item / cols.count * GROUP_SIZE;
        const int* col = cols.first + item % cols.count * GROUP_SIZE;
        const int at = step[STEP_OFFSET] + row[GROUP_INDEX] * step[STEP_WIDTH] + col[GROUP_INDEX];
        accumulate(f.tensors[at], pooled(f, f.buffer(step[STEP_SOURCE]), row, col, 0, 1));
    }
}

// A pool into a single cell. One warp sums it, so the order does not depend on the block's size,
// and the other warps are free for a sweep's other readouts.
INLINE void run_readout(const Frame& f, const int* step) {
    if (step[STEP_OFFSET] % (blockDim.x / WARP) != threadIdx.x / WARP) return;
    const Line rows = f.rows(step), cols = f.cols(step);
    if (rows.count == 0 || cols.count == 0) return;
    const int lane = threadIdx.x % WARP;
    Cell total = pooled(f, f.buffer(step[STEP_SOURCE]), rows.first, cols.first, lane, WARP);
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        EACH_NUMBER
            total.plane[k].of[p] += __shfl_xor_sync(0xffffffffu, total.plane[k].of[p], distance);
    if (lane == 0) accumulate(f.tensors[step[STEP_OFFSET]], total);
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS, RESIDENT_BLOCKS) run_stage(
    const int* __restrict__ words, const real* __restrict__ numbers, int first_step, int step_count,
    const int* __restrict__ slabs, int slab_count,  // (slabs, 4): two lines, pitch, area
    const int* __restrict__ tasks,                   // (blocks, 2): the couples of x and of z
    const real* x_input, const real* z_input, long long x_stride, long long z_stride,
    long long inner_stride,  // images: between channels; products: between cells
    real* x_summaries, real* z_summaries, int summary_size,
    double* tensors, int tensor_cells, real* off_chip, int capacity) {
    const long long block = blockIdx.x, x = tasks[2 * block], z = tasks[2 * block + 1];
    Quad* const x_own = reinterpret_cast<Quad*>(x_summaries) + x * summary_size;
    Quad* const z_own = reinterpret_cast<Quad*>(z_summaries) + z * summary_size;
    Frame f = {words, numbers, chip, capacity};
    if (!ON_CHIP) f.cells = reinterpret_cast<Quad*>(off_chip) + block * PLANES * capacity;
    f.tensors = reinterpret_cast<Sum*>(tensors) + block * tensor_cells;
    if (threadIdx.x == 0) f.write(0, Cell{});  // first read after the barrier that ends a load

    for (const int* slab = slabs; slab < slabs + 4 * slab_count; slab += 4) {
        f.row_line = slab[0], f.col_line = slab[1], f.pitch = slab[2], f.area = slab[3];
        for (int number = 0; number < step_count; ++number) {
            const int* step = words + first_step + number * STEP_SIZE;
            switch (step[STEP_KIND]) {
            case KIND_IMAGES:
                load_images(f, step, x_input + 2 * x * x_stride, z_input + 2 * z * z_stride,
                            inner_stride);
                break;
            case KIND_PRODUCTS:
                load_products(f, step, x_input + 2 * (x * x_stride + z * z_stride), inner_stride,
                              x_stride, z_stride);
                break;
            case KIND_TENSOR: load_tensor(f, step); break;
            case KIND_POOL: run_pool(f, step); break;
            case KIND_READOUT: run_readout(f, step); break;
#define CASE(n) case KIND_PASSES + n: run_pass<Recipe##n>(f, step, x_own, z_own); break;
            EACH_RECIPE(CASE)
            }
            if (step[STEP_BARRIER]) __syncthreads();
        }
    }
}
