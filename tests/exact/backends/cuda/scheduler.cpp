// Runs a launch on one OS thread, with a fiber for each CUDA thread.
//
// A warp runs all the way to its next barrier before another starts, in either order. That is the
// most skewed schedule that a GPU may choose, so a missing barrier changes the result.

#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

struct Index { unsigned x; };
extern "C" {
Index threadIdx, blockIdx, blockDim;
void* shared_memory;
}

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK = 1 << 17, MOST_COPIES = 16;
enum { DONE = -1, SHUFFLING = -2 };  // otherwise a fiber waits at the barrier on that line

struct Fiber {
    void* resume[5];
    int waits_at, lane;
    unsigned mask;
    double sent, received;
    struct { void* to; char value[16]; } copies[MOST_COPIES];
    unsigned copy_count;
} fibers[MOST_THREADS];

alignas(64) char stacks[MOST_THREADS][STACK];
void* scheduler[5];
void (*kernel)(void**);
void** arguments;

// swapcontext makes a system call each time, so it only starts the fibers.
[[gnu::noinline]] void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noinline]] void hand_over(void** from, void** to) {
    if (!__builtin_setjmp(from)) jump(to);
}

void wait_at(int place) {
    fibers[threadIdx.x].waits_at = place;
    hand_over(fibers[threadIdx.x].resume, scheduler);
}

void fiber_main() {
    for (;;) {
        wait_at(DONE);
        kernel(arguments);
    }
}

[[gnu::noinline]] void start_fiber(unsigned thread) {
    static ucontext_t context;
    fibers[thread].copy_count = 0;
    getcontext(&context);
    context.uc_stack = {};
    context.uc_stack.ss_sp = stacks[thread], context.uc_stack.ss_size = STACK;
    makecontext(&context, fiber_main, 0);
    threadIdx.x = thread;
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

const char* run_warp(unsigned first, bool backwards) {
    Fiber* lanes = fibers + first;
    for (;;) {
        for (unsigned n = 0; n < WARP; ++n) {
            threadIdx.x = first + (backwards ? WARP - 1 - n : n);
            hand_over(scheduler, fibers[threadIdx.x].resume);
        }
        for (unsigned n = 0; n < WARP; ++n)
            if (lanes[n].waits_at != lanes[0].waits_at) return "a warp diverged at a barrier";
        if (lanes[0].waits_at != SHUFFLING) return nullptr;
        for (unsigned n = 0; n < WARP; ++n) {
            if (lanes[n].mask != ~0u) return "only shuffles of a whole warp are emulated";
            lanes[n].received = lanes[lanes[n].lane % WARP].sent;
        }
    }
}

const char* run_block(bool backwards) {
    do {
        for (unsigned n = 0; n < blockDim.x; n += WARP)
            if (auto error = run_warp(backwards ? blockDim.x - WARP - n : n, backwards))
                return error;
        for (unsigned n = 0; n < blockDim.x; n += WARP)
            if (fibers[n].waits_at != fibers[0].waits_at) return "a block diverged at a barrier";
    } while (fibers[0].waits_at != DONE);
    for (unsigned n = 0; n < blockDim.x; ++n)
        if (fibers[n].copy_count) return "a block ended with a copy in flight";
    return nullptr;
}

}  // namespace

extern "C" void wait_for_block(int line) { wait_at(line); }

extern "C" double exchange_in_warp(double value, int lane, unsigned mask) {
    Fiber& own = fibers[threadIdx.x];
    own.sent = value, own.lane = lane, own.mask = mask;
    wait_at(SHUFFLING);
    return own.received;
}

extern "C" void queue_copy(void* to, const void* value) {
    Fiber& own = fibers[threadIdx.x];
    auto& copy = own.copies[own.copy_count++ % MOST_COPIES];  // any more leave their NaN
    copy.to = to;
    memcpy(copy.value, value, 16);
    memset(to, 0xff, 16);
}

extern "C" void finish_copies() {
    Fiber& own = fibers[threadIdx.x];
    for (unsigned n = 0; n < own.copy_count && n < MOST_COPIES; ++n)
        memcpy(own.copies[n].to, own.copies[n].value, 16);
    own.copy_count = 0;
}

// Returns what went wrong, if anything.
extern "C" const char* launch(void (*run_thread)(void**), void** values, int blocks, int threads,
                              int shared_bytes, int backwards) {
    kernel = run_thread, arguments = values, blockDim.x = threads;
    for (int thread = 0; thread < threads; ++thread) start_fiber(thread);
    shared_memory = malloc(shared_bytes);
    const char* error = nullptr;
    for (int n = 0; n < blocks && !error; ++n) {
        blockIdx.x = backwards ? blocks - 1 - n : n;
        memset(shared_memory, 0xff, shared_bytes);  // NaN
        error = run_block(backwards);
    }
    free(shared_memory);
    return error;
}
