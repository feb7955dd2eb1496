// What CUDA gives a kernel, for g++. scheduler.cpp runs the threads.

struct Index { unsigned x; };
extern "C" {
extern Index threadIdx, blockIdx, blockDim;
void wait_for_block(int line);
double exchange_in_warp(double value, int lane, unsigned mask);
void queue_copy(void* to, const void* from);
void finish_copies();
}

#define __device__
#define __global__
#define __shared__
// Hidden, or all the kernels that are loaded would share a function's static tables.
#define __forceinline__ inline __attribute__((visibility("hidden")))
// Ends the declaration that it interrupts, exports the limit, and begins the declaration again.
#define __launch_bounds__(threads, blocks) emulated_bounds() {} \
    extern "C" const int most_threads = threads; extern "C" void
#define __syncthreads() wait_for_block(__LINE__)
// `extern __shared__ T chip[]` becomes a pointer to a heap block of just the launch's size.
#define chip (*shared_memory)

template <class T> T __shfl_sync(unsigned mask, T value, int lane) {
    return T(exchange_in_warp(value, lane, mask));
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ distance);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int distance) {
    const int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int distance) {
    const int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane + distance < 32 ? lane + distance : lane);
}

// An asynchronous copy may land at any time until its thread waits for it. So its target is NaN
// from the start, which shows a read of the old value as well as an early read of the new one.
template <class T> void start_copy(T* to, const T* from) {
    static_assert(sizeof(T) == 16 && alignof(T) == 16);
    const T value = *from;  // here, where the sanitizers see both addresses
    *to = value;
    queue_copy(to, &value);
}

inline unsigned fresh_thread() { return threadIdx.x; }

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }

// Declared by hand, because reading <cmath> would take longer than compiling the kernel.
extern "C" {
double fma(double, double, double), fmax(double, double), copysign(double, double);
double fabs(double), sqrt(double), exp2(double);
float fmaf(float, float, float), fmaxf(float, float), copysignf(float, float);
float fabsf(float), sqrtf(float), exp2f(float);
}

// A GPU's rsqrtf is an estimate, so this one is off by one or two units in the last place.
inline float rsqrtf(float a) { return float((1 + 0x1p-23) / sqrt(a)); }
inline float quick_sqrt(float a) { return float((1 + 0x1p-23) * sqrt(a)); }

inline float clamped_fma(float a, float b, float c) {
    const float exact = fmaf(a, b, c);
    return exact > 1 ? 1 : exact > 0 ? exact : 0;  // NaN becomes 0
}

// Calling a kernel with an array of pointers to its arguments, as the driver does.
template <class T> constexpr char code = '?';
template <> constexpr char code<int> = 'i';
template <> constexpr char code<long long> = 'q';
template <> constexpr char code<int*> = 'I';
template <> constexpr char code<float*> = 'F';
template <> constexpr char code<double*> = 'D';
template <class T> constexpr char code<const T*> = code<T*>;

template <class... Parameters> const char* signature_of(void (*)(Parameters...)) {
    static const char codes[] = {code<Parameters>..., 0};
    return codes;
}

template <class... Parameters> void call_with(void (*kernel)(Parameters...), void** arguments) {
    struct InOrder {  // braces evaluate from left to right
        InOrder(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
    };
    InOrder{kernel, *static_cast<Parameters*>(*arguments++)...};
}

#define EXPORT(kernel) \
    extern "C" const char* signature() { return signature_of(kernel); } \
    extern "C" void run_thread(void** arguments) { call_with(kernel, arguments); }
