// A stack of 3x3 layers on many slabs, each held in one warp's registers from first to last.
//
// A warp is 4 x 8 lanes, and a lane owns R x C cells of a sheet (see sheets.py). A block owns one
// task and a share of its sheets. Its warps go through the layers together, so that a layer's
// summaries are copied to shared memory once for all of them, while the layer before is computed.
//
// Plane 1 holds K + Theta, so that its box sum is the next layer's Theta with nothing to add.

constexpr int X_EACH = 2 / PLANES, PAIRS = 2 * X_EACH;  // with the NTK, two warps share a sheet
constexpr int SHEETS_AT_ONCE = WARPS * X_EACH / 2;
constexpr int TABLE = (HEIGHT + R - 1) * WARP;  // the first rows repeat, so a lane never wraps

extern __shared__ Couple chip[];  // two buffers, each a table of x and one of z

struct alignas(16) Track { int x, z, length, seam; };  // x and z are the first link's pixels
struct alignas(16) Layer { int recipe, summary, first_output, last_output; };
struct Output { int whole, offset, row_weights, col_weights; };
struct alignas(8 * PLANES) Kept { float of[PLANES][2]; };  // one x with both z

// Lanes read columns C apart. This order puts them in different banks.
INLINE unsigned banked(unsigned column) {
    return C % 2 ? column : column % C * (WARP / C) + column / C;
}

INLINE unsigned byte_of(unsigned row, unsigned column) {
    return (row % HEIGHT * WARP + banked(column % WIDTH)) * sizeof(Couple);
}

struct Place { int warp, top, left, first_x; };

INLINE Place place() {
    const unsigned thread = fresh_thread(), warp = thread / WARP, lane = thread % WARP;
    return {int(warp), int(lane / COLUMN_LANES * R), int(lane % COLUMN_LANES * C),
            int(X_EACH == 1 ? warp % 2 : 0)};
}

INLINE void copy_table(Couple* to, const Couple* from) {
    const int row = threadIdx.x / WARP, column = threadIdx.x % WARP;
    if (WIDTH < WARP && column >= WIDTH) return;
    to += row * WARP + banked(column), from += row * WIDTH + column;
    UNROLLED for (int r = 0; r < HEIGHT; r += WARPS)
        if (r + WARPS <= HEIGHT || r + row < HEIGHT) start_copy(to + r * WARP, from + r * WIDTH);
    static_assert(R - 1 <= WARPS);
    if (row < R - 1) start_copy(to + HEIGHT * WARP, from);
}

INLINE float joined(const Track& track, int position) {
    return position > 0 && position < track.length && position != track.seam;
}

struct Sheet {
    float v[PLANES][PAIRS][R][C];
    float down[R + 1], across[C + 1];  // 1 where a cell and the one before it are neighbours
    int x_at[C], z_at[C];              // the bytes into a buffer at which each column begins

    // In the order of columns.cu, which finds the variances.
    INLINE void box_sum(float (&cells)[R][C]) const {
        UNROLLED for (int r = 0; r < R; ++r) {
            float before = __shfl_up_sync(ALL_LANES, cells[r][C - 1], 1);
            const float last = __shfl_down_sync(ALL_LANES, cells[r][0], 1);
            UNROLLED for (int c = 0; c < C; ++c) {
                const float here = cells[r][c], after = c + 1 < C ? cells[r][c + 1] : last;
                cells[r][c] = fmaf(across[c + 1], after, fmaf(across[c], before, here));
                before = here;
            }
        }
        UNROLLED for (int c = 0; c < C; ++c) {
            float before = __shfl_up_sync(ALL_LANES, cells[R - 1][c], COLUMN_LANES);
            const float last = __shfl_down_sync(ALL_LANES, cells[0][c], COLUMN_LANES);
            UNROLLED for (int r = 0; r < R; ++r) {
                const float here = cells[r][c], after = r + 1 < R ? cells[r + 1][c] : last;
                cells[r][c] = fmaf(down[r + 1], after, fmaf(down[r], before, here));
                before = here;
            }
        }
    }

    template <class Work> INLINE void each_cell(const Couple* buffer, Work work) {
        const char* bytes = reinterpret_cast<const char*>(buffer);
        UNROLLED for (int r = 0; r < R; ++r) UNROLLED for (int c = 0; c < C; ++c) {
            const Two* own = reinterpret_cast<const Two*>(bytes + x_at[c]) + 2 * r * WARP;
            const Couple z = reinterpret_cast<const Couple*>(bytes + z_at[c])[r * WARP];
            const Couple x = X_EACH == 2 ? *reinterpret_cast<const Couple*>(own) : Couple{{*own}};
            UNROLLED for (int p = 0; p < PAIRS; ++p)
                work(v[0][p][r][c], v[PLANES - 1][p][r][c], x.image[p / 2], z.image[p % 2]);
        }
    }

    // Before the first layer Theta is 0, so both planes have the same sum.
    template <class Recipe, bool FIRST> INLINE void pass(const Couple* buffer, Two constants) {
        UNROLLED for (int k = 0; k < (FIRST ? 1 : PLANES); ++k)
            UNROLLED for (int p = 0; p < PAIRS; ++p) box_sum(v[k][p]);
        each_cell(buffer, [&](float& cov, float& both, Two x, Two z) {
            float cell[] = {cov, FIRST ? cov : both};
            Recipe::finish(cell, nullptr, constants.of, x.of, z.of);
            cov = cell[0], both = cell[PLANES - 1];
        });
    }

    INLINE void keep_whole(Kept* to, int row_stride, bool wanted) const {
        UNROLLED for (int r = 0; r < R; ++r) UNROLLED for (int c = 0; c < C; ++c)
            UNROLLED for (int a = 0; a < X_EACH; ++a) {
                Kept kept;
                UNROLLED for (int k = 0; k < PLANES; ++k) UNROLLED for (int b = 0; b < 2; ++b)
                    kept.of[k][b] = v[k][2 * a + b][r][c];
                if (wanted) to[2 * (r * row_stride + c) + a] = kept;
            }
    }

    INLINE void keep_sum(Kept* to, bool wanted, const float* row_weights,
                         const float* col_weights) const {
        float rows[R], cols[C];
        UNROLLED for (int r = 0; r < R; ++r) rows[r] = row_weights[r];
        UNROLLED for (int c = 0; c < C; ++c) cols[c] = col_weights[c];
        UNROLLED for (int k = 0; k < PLANES; ++k) UNROLLED for (int p = 0; p < PAIRS; ++p) {
            float sum = 0;
            UNROLLED for (int r = 0; r < R; ++r) {
                float row = 0;
                UNROLLED for (int c = 0; c < C; ++c) row = fmaf(cols[c], v[k][p][r][c], row);
                sum = fmaf(rows[r], row, sum);
            }
            sum = sum_of_lanes(sum);
            if (wanted && threadIdx.x % WARP == 0) to[p / 2].of[k][p % 2] = sum;
        }
    }
};

extern "C" __global__ void __launch_bounds__(WARPS * WARP, 1) run_sheets(
    const int* __restrict__ tasks, INPUT_PARAMETERS,
    const float* x_summaries, const float* z_summaries, int summary_size, int slots,
    const int* __restrict__ layer_words, const float* __restrict__ constants, int depth,
    const int* __restrict__ output_words, const float* __restrict__ weights,
    const int* __restrict__ row_tracks, const int* __restrict__ col_tracks, int all_cols,
    int first_row, int row_count, int first_col, int col_count,  // the tracks of this size
    int shares, float* __restrict__ kept, int kept_cells) {
    const int task = blockIdx.x / shares, share = blockIdx.x % shares;
    const long long x = tasks[2 * task], z = tasks[2 * task + 1];
    const Layer* const layers = reinterpret_cast<const Layer*>(layer_words);

    int coming = 0, buffer = 0;  // the tables are the images' slots, and then the layers'
    auto fetch = [&] {
        auto table = [&](const float* input, const float* summaries, long long couple) {
            return coming < slots
                ? reinterpret_cast<const Couple*>(input)
                    + (couple * slots + coming) * HEIGHT * WIDTH
                : reinterpret_cast<const Couple*>(summaries) + couple * summary_size
                    + layers[coming - slots].summary;
        };
        copy_table(chip + buffer, table(x_input, x_summaries, x));
        copy_table(chip + buffer + TABLE, table(z_input, z_summaries, z));
    };
    auto next_buffer = [&] {
        finish_copies();
        __syncthreads();
        const Couple* ready = chip + buffer;
        buffer = 2 * TABLE - buffer, coming = coming + 1 == slots + depth ? 0 : coming + 1;
        fetch();
        return ready;
    };
    fetch();

    const int count = row_count * col_count;
    for (int first = share * SHEETS_AT_ONCE; first < count; first += shares * SHEETS_AT_ONCE) {
        // A warp with no sheet left repeats the last, for the barriers' sake, and keeps nothing.
        const auto [warp, top, left, first_x] = place();
        const int number = first + warp * X_EACH / 2, taken = min(number, count - 1);
        const int row = first_row + taken / col_count, col = first_col + taken % col_count;
        const Track rows = reinterpret_cast<const Track*>(row_tracks)[row];
        const Track cols = reinterpret_cast<const Track*>(col_tracks)[col];

        Sheet s = {};
        UNROLLED for (int r = 0; r <= R; ++r) s.down[r] = joined(rows, top + r);
        UNROLLED for (int c = 0; c <= C; ++c) s.across[c] = joined(cols, left + c);
        UNROLLED for (int c = 0; c < C; ++c) {
            s.x_at[c] = byte_of(rows.x + top, cols.x + left + c) + first_x * sizeof(Two);
            s.z_at[c] = byte_of(rows.z + top, cols.z + left + c) + TABLE * sizeof(Couple);
        }

        if (PRODUCTS) {
            const float* pair = x_input + 2 * (x * x_stride + z * z_stride) + first_x * pitch;
            int across[C];
            UNROLLED for (int c = 0; c < C; ++c)
                across[c] = 2 * ((cols.x + left + c) % WIDTH * pitch + (cols.z + left + c) % WIDTH);
            UNROLLED for (int r = 0; r < R; ++r) {
                const float* line = pair + (rows.x + top + r) % HEIGHT * x_row_stride
                    + (rows.z + top + r) % HEIGHT * z_row_stride;
                UNROLLED for (int c = 0; c < C; ++c) UNROLLED for (int a = 0; a < X_EACH; ++a)
                    if (top + r < rows.length && left + c < cols.length) {
                        const Two cov = *reinterpret_cast<const Two*>(line + a * pitch + across[c]);
                        s.v[0][2 * a][r][c] = cov.of[0], s.v[0][2 * a + 1][r][c] = cov.of[1];
                    }
            }
        } else {
            ROLLED for (int slot = 0; slot < slots; ++slot)
                s.each_cell(next_buffer(), [](float& cov, float&, Two a, Two b) {
                    cov = add_channels(cov, a, b);
                });
        }

        auto constants_of = [&](int n) { return reinterpret_cast<const Two*>(constants)[n]; };
        s.pass<FirstRecipe, true>(next_buffer(), constants_of(0));
        ROLLED for (int n = 0;;) {
            ROLLED for (int k = layers[n].first_output; k < layers[n].last_output; ++k) {
                const Output out = reinterpret_cast<const Output*>(output_words)[k];
                const auto [warp, top, left, first_x] = place();
                Kept* own = reinterpret_cast<Kept*>(kept) + 2LL * task * kept_cells + first_x;
                const int i = row * WARP + top, j = col * WARP + left;
                const int stride = all_cols * WARP;
                if (KEEPS_WHOLE && out.whole)
                    s.keep_whole(own + 2 * (out.offset + i * stride + j), stride, number < count);
                else
                    s.keep_sum(own + 2 * (out.offset + row * all_cols + col), number < count,
                               weights + out.row_weights + i, weights + out.col_weights + j);
            }
            if (++n == depth) break;
            const int recipe = layers[n].recipe;
            const Two numbers = constants_of(n);
            const Couple* ready = next_buffer();
#define CASE(k) if (recipe == k) s.pass<Recipe##k, false>(ready, numbers); else
            EACH_RECIPE(CASE) __builtin_unreachable();
        }
    }
    finish_copies();
}
