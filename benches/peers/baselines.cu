// A bare transfer, and hand-written CUDA C++ doing the same work as ndstream's benchmarks.
//
// The benchmark builds this as a shared library, and checks and times its functions on the same
// arrays as ndstream's. Each returns when its work is done. `adding` chooses between `a += b`,
// 100 times, and `a = 2 b + 1`.
#include <cub/block/block_reduce.cuh>
#include <cub/device/device_transform.cuh>
#include <cuda_runtime.h>
#include <omp.h>
#include <sys/mman.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define CHECK(call)                                                              \
  if (cudaError_t status = (call); status != cudaSuccess) {                      \
    std::fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorString(status)); \
    std::exit(1);                                                                \
  }

constexpr auto UP = cudaMemcpyHostToDevice, DOWN = cudaMemcpyDeviceToHost;
constexpr int STREAMS = 32, ITER = 100;
constexpr size_t MOST_ELEMENTS = 1 << 28, MOST_IN_CHUNK = 1 << 20;

cudaStream_t streams[STREAMS];
float *da, *db, *ring;
int processors;

// Like ndstream's, these kernels move 16 bytes at a time, and take a grid of any size.
#define EACH(k, n) for (size_t k = threadIdx.x + size_t(blockDim.x) * blockIdx.x; k < n; k += size_t(blockDim.x) * gridDim.x)

__global__ void add(float4* a, const float4* b, size_t n, int iter) {
  EACH(k, n) {
    float4 sum = a[k], step = b[k];
    for (int p = 0; p < iter; ++p) sum.x += step.x, sum.y += step.y, sum.z += step.z, sum.w += step.w;
    a[k] = sum;
  }
}

__global__ void process(const float4* in, float4* out, size_t n) {
  EACH(k, n) {
    const float4 x = in[k];
    out[k] = {2.0f * x.x + 1.0f, 2.0f * x.y + 1.0f, 2.0f * x.z + 1.0f, 2.0f * x.w + 1.0f};
  }
}

__global__ void carry(const float4* from, float4* to, size_t n) { EACH(k, n) to[k] = from[k]; }

__device__ inline void price(float spot, float strike, float years, float rate, float volatility, float& call, float& put) {
  auto cdf = [](float x) { return 0.5f * erff(x * float(M_SQRT1_2)) + 0.5f; };
  float spread = volatility * sqrtf(years);
  float d1 = (logf(spot / strike) + (rate + 0.5f * volatility * volatility) * years) / spread;
  float discounted = strike * expf(-rate * years);
  call = spot * cdf(d1) - discounted * cdf(d1 - spread);
  put = call - spot + discounted;
}

// With 16-byte accesses.
__global__ void black_scholes(const float4* spot, const float4* strike, const float4* years, float rate, float volatility, float4* call, float4* put, size_t n) {
  size_t k = threadIdx.x + size_t(blockDim.x) * blockIdx.x;
  if (k >= n) return;
  float4 s = spot[k], x = strike[k], t = years[k], c, p;
  for (int lane = 0; lane < 4; ++lane)
    price(((float*)&s)[lane], ((float*)&x)[lane], ((float*)&t)[lane], rate, volatility,
          ((float*)&c)[lane], ((float*)&p)[lane]);
  call[k] = c, put[k] = p;
}

// The cooperative examples, as one writes them in C++: with no bounds checks.
__global__ void __launch_bounds__(256) sum_blocks(const float* __restrict__ values, size_t n, float* totals) {
  using Reduce = cub::BlockReduce<float, 256>;
  __shared__ Reduce::TempStorage scratch;
  float own = 0;
  for (size_t k = threadIdx.x + size_t(256) * blockIdx.x; k < n; k += size_t(256) * gridDim.x) own += values[k];
  float total = Reduce(scratch).Sum(own);
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

__global__ void __launch_bounds__(256) count_bytes(const unsigned char* __restrict__ bytes, size_t n, unsigned* counts) {
  __shared__ unsigned own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (size_t k = threadIdx.x + size_t(256) * blockIdx.x; k < n; k += size_t(256) * gridDim.x) atomicAdd(&own[bytes[k]], 1);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}

__global__ void __launch_bounds__(256) transpose_tiles(const float* __restrict__ in, size_t rows, size_t columns, float* out) {
  __shared__ float tile[32][33];
  const size_t top = size_t(32) * blockIdx.y, left = size_t(32) * blockIdx.x, x = threadIdx.x;
  float values[4];
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const size_t at = (top + threadIdx.y + 8 * step) * columns + left + x;
    values[step] = at < rows * columns ? in[at] : 0;
  }
#pragma unroll
  for (int step = 0; step < 4; ++step) tile[threadIdx.y + 8 * step][x] = values[step];
  __syncthreads();
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const size_t y = threadIdx.y + 8 * step;
    if (left + y < columns && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
  }
}

struct Plus {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Affine {
  __device__ float operator()(float x) const { return 2.0f * x + 1.0f; }
};

int blocks(size_t n) { return int((n + 255) / 256); }

// A small grid keeps a zero-copy kernel reading and writing at the same time.
int grid_of(size_t threads_on_processor) { return int(processors * threads_on_processor / 256); }

void launch(bool adding, float* a, const float* b, size_t n, cudaStream_t stream, int most_blocks = INT_MAX) {
  const int grid = std::min(blocks(n / 4), most_blocks);
  if (adding) add<<<grid, 256, 0, stream>>>((float4*)a, (const float4*)b, n / 4, ITER);
  else process<<<grid, 256, 0, stream>>>((const float4*)b, (float4*)a, n / 4);
}

void finish() {
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
}

void finish_stream() {
  CHECK(cudaGetLastError());
  CHECK(cudaStreamSynchronize(streams[0]));
}

// Ordinary arrays, through a pinned ring: each thread owns two slots, and a stream for each.
void through_ring(bool adding, float* a, const float* b, size_t n, size_t len, size_t threads, bool zero_copy) {
  const size_t slots = 2 * threads, chunks = n / len;
#pragma omp parallel num_threads(threads)
  for (size_t me = omp_get_thread_num(), turn = 0, c = me; c < chunks + slots; c += threads, ++turn) {
    size_t slot = 2 * me + turn % 2;
    float *h = ring + slot * 2 * len, *d = da + slot * 2 * len;
    if (turn >= 2) {
      CHECK(cudaStreamSynchronize(streams[slot]));
      std::memcpy(a + (c - slots) * len, h, len * 4);
    }
    if (c >= chunks) continue;
    std::memcpy(h, (adding ? a : b) + c * len, len * 4);
    if (adding) std::memcpy(h + len, b + c * len, len * 4);
    if (zero_copy) {
      launch(adding, h, adding ? h + len : h, len, streams[slot], grid_of(512));
      continue;
    }
    CHECK(cudaMemcpyAsync(d, h, len * (adding ? 8 : 4), UP, streams[slot]));
    launch(adding, d, adding ? d + len : d, len, streams[slot]);
    CHECK(cudaMemcpyAsync(h, d, len * 4, DOWN, streams[slot]));
  }
  finish();
}

extern "C" {

void set_up() {
  for (auto& stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  // The ring is on huge pages, as ndstream's is.
  const size_t bytes = STREAMS * 2 * MOST_IN_CHUNK * 4;
  ring = static_cast<float*>(std::aligned_alloc(2 << 20, bytes));
  madvise(ring, bytes, MADV_HUGEPAGE);
  std::memset(ring, 0, bytes);
  CHECK(cudaHostRegister(ring, bytes, cudaHostRegisterMapped));
  CHECK(cudaMalloc(&da, MOST_ELEMENTS * 4));
  CHECK(cudaMalloc(&db, MOST_ELEMENTS * 4));
}

// Kernels that only move bytes. `ends` is the upload's source and target, then the download's.
void cross(float4* const* ends, size_t up, size_t down, bool at_once, size_t threads) {
  carry<<<grid_of(threads), 256, 0, streams[0]>>>(ends[0], ends[1], up / 16);
  carry<<<grid_of(threads), 256, 0, streams[at_once]>>>(ends[2], ends[3], down / 16);
  finish();
}

// One kernel on device memory.
void plain(bool adding, float* a, const float* b, size_t n) {
  launch(adding, a, b, n, streams[0]);
  finish_stream();
}

// One kernel on pinned memory, across the link.
void zero_copy(bool adding, float* a, const float* b, size_t n, size_t threads) {
  launch(adding, a, b, n, streams[0], grid_of(threads));
  finish_stream();
}

// This one adds once.
void with_cub(bool adding, float* a, const float* b, size_t n) {
  if (adding) {
    CHECK(cub::DeviceTransform::Transform(cuda::std::make_tuple(a, b), a, n, Plus{}, streams[0]));
  } else {
    CHECK(cub::DeviceTransform::Transform(b, a, n, Affine{}, streams[0]));
  }
  CHECK(cudaStreamSynchronize(streams[0]));
}

// Pinned arrays, in chunks of `len` dealt round `lanes` streams.
void chunked(bool adding, float* a, const float* b, size_t n, size_t len, size_t lanes) {
  for (size_t at = 0; at < n; at += len) {
    cudaStream_t stream = streams[at / len % lanes];
    if (adding) CHECK(cudaMemcpyAsync(da + at, a + at, len * 4, UP, stream));
    CHECK(cudaMemcpyAsync(db + at, b + at, len * 4, UP, stream));
    launch(adding, da + at, db + at, len, stream);
    CHECK(cudaMemcpyAsync(a + at, da + at, len * 4, DOWN, stream));
  }
  finish();
}

void staged(bool adding, float* a, const float* b, size_t n, size_t len, size_t threads) {
  through_ring(adding, a, b, n, len, threads, false);
}

void staged_zero_copy(bool adding, float* a, const float* b, size_t n, size_t len, size_t threads) {
  through_ring(adding, a, b, n, len, threads, true);
}

// All cores, with enough independent sums in registers to keep their SIMD units full.
void add_on_cpu(float* a, const float* b, size_t n) {
  typedef float Lanes __attribute__((vector_size(32), aligned(4)));
#pragma omp parallel for
  for (size_t at = 0; at < n; at += 64) {
    Lanes sum[8], step[8];
    std::memcpy(sum, a + at, sizeof sum), std::memcpy(step, b + at, sizeof step);
    for (int p = 0; p < ITER; ++p) {
      sum[0] += step[0], sum[1] += step[1], sum[2] += step[2], sum[3] += step[3];
      sum[4] += step[4], sum[5] += step[5], sum[6] += step[6], sum[7] += step[7];
    }
    std::memcpy(a + at, sum, sizeof sum);
  }
}

// `arrays` is the spot, the strike, the years, the call and the put, on the device.
void price_options(float4* const* arrays, float rate, float volatility, size_t n) {
  black_scholes<<<blocks(n / 4), 256, 0, streams[0]>>>(arrays[0], arrays[1], arrays[2], rate, volatility, arrays[3], arrays[4], n / 4);
  finish_stream();
}

// Each of these runs a grid of `x` by `y` blocks over `n` elements on the device.
void block_sum(unsigned x, unsigned y, const float* values, size_t n, float* totals) {
  sum_blocks<<<dim3(x, y), 256, 0, streams[0]>>>(values, n, totals);
  finish_stream();
}

void histogram(unsigned x, unsigned y, const unsigned char* bytes, size_t n, unsigned* counts) {
  count_bytes<<<dim3(x, y), 256, 0, streams[0]>>>(bytes, n, counts);
  finish_stream();
}

void transpose(unsigned x, unsigned y, const float* in, size_t n, float* out) {
  transpose_tiles<<<dim3(x, y), dim3(32, 8), 0, streams[0]>>>(in, n / (32 * x), 32 * x, out);
  finish_stream();
}

}  // extern "C"
