// What the kernels that keep slabs in registers share. They are float32 only.

#define INLINE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

using real = float;
constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

// One pixel of one image: its summary, or two of its channels.
struct alignas(8) Two { float of[2]; };
struct alignas(16) Couple { Two image[2]; };

// The emulation has its own version of these.
#ifdef __CUDA_ARCH__
// threadIdx.x, read anew. What follows from it is then worked out where it is used, and is not
// held in registers all the while.
INLINE unsigned fresh_thread() {
    unsigned thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    return thread;
}

INLINE float quick_sqrt(float a) {
    float root;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(a));
    return root;
}

INLINE float clamped_fma(float a, float b, float c) {  // to [0, 1]
    float result;
    asm("fma.rn.ftz.sat.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
    return result;
}

INLINE void start_copy(Couple* to_shared, const Couple* from) {
    const unsigned address = __cvta_generic_to_shared(to_shared);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
}

INLINE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif

// Every kernel adds the channels in this order, so that a variance is rounded as a covariance is.
INLINE float add_channels(float cov, Two x, Two z) {
    return fmaf(x.of[1], z.of[1], fmaf(x.of[0], z.of[0], cov));
}

template <class Number> INLINE Number sum_of_lanes(Number value) {
    UNROLLED for (int distance = WARP / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

// The parameters that `Input.arguments` fills. With PRODUCTS, x_input is a matrix of covariances
// whose rows lie `pitch` apart. Both of its axes run over a couple's two images, and then over the
// pixels of a row. Otherwise a couple is (slots, H, W) of `Couple`.
#define INPUT_PARAMETERS \
    const float* __restrict__ x_input, const float* __restrict__ z_input, long long x_stride, \
    long long z_stride, long long pitch, long long x_row_stride, long long z_row_stride
