/* Answers the calls that torch makes to CUDA's runtime, driver and libraries. It is preloaded, and so hides the wheels' own.
 *
 * A card's memory is the host's, all work is done when its call returns, and no kernel can be launched.
 * STAND_IN_CARDS has a line for each card: UUID,NAME,BUS,MAJOR,MINOR,MEBIBYTES,FAULT
 */

#define _GNU_SOURCE
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cards.h"

enum { MOST_CARDS = 32, MOST_BLOCKS = 4096, PINNED = -2 };

static struct card visible[MOST_CARDS];
static int count;
static struct block { char *start; size_t size; int holder; } blocks[MOST_BLOCKS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static __thread int current;
static __thread cudaError_t last_error;

/* As in CUDA, an entry is an index or the start of a UUID, and the first one that names no card ends the list. */
static void find_cards(void) {
    struct card all[MOST_CARDS] = {0};
    int total = 0;
    char *lines = strdup(getenv("STAND_IN_CARDS")), *line, *entry;
    while ((line = strsep(&lines, "\n"))) {
        struct card *card = &all[total];
        total += sscanf(line, "%47[^,],%63[^,],%d,%d,%d,%d,%95s", card->uuid, card->name, &card->bus, &card->major, &card->minor,
                        &card->mebibytes, card->fault) == 7;
    }
    if (!getenv("CUDA_VISIBLE_DEVICES")) {
        memcpy(visible, all, sizeof all);
        count = total;
        return;
    }
    char *entries = strdup(getenv("CUDA_VISIBLE_DEVICES"));
    while ((entry = strsep(&entries, ",")) && count < total) {
        int index = *entry >= '0' && *entry <= '9' ? atoi(entry) : total;
        for (int each = 0; each < total; each++)
            if (strlen(entry) > strlen("GPU-") && !strncmp(all[each].uuid, entry, strlen(entry))) index = each;
        if (index >= total) return;
        visible[count++] = all[index];
    }
}

struct card *stand_in_card(int ordinal) {
    pthread_once(&once, find_cards);
    return ordinal >= 0 && ordinal < count ? &visible[ordinal] : NULL;
}

const char *stand_in_fault(int ordinal) { return stand_in_card(ordinal)->fault; }
int stand_in_current(void) { return current; }

static cudaError_t fail(cudaError_t error) { return last_error = error; }

static cudaError_t require(int ordinal) {
    if (!stand_in_card(0)) return fail(cudaErrorNoDevice);
    return stand_in_card(ordinal) ? cudaSuccess : fail(cudaErrorInvalidDevice);
}

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

/* Counting and naming */

cudaError_t cudaDriverGetVersion(int *version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaGetDevice(int *ordinal) { return *ordinal = current, require(current); }
cudaError_t cudaSetDevice(int ordinal) { return require(ordinal) ?: (current = ordinal, cudaSuccess); }

cudaError_t cudaGetDeviceCount(int *found) {
    cudaError_t error = require(0);
    *found = count;
    return error;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int ordinal) {
    struct card *card = stand_in_card(ordinal);
    if (!card) return require(ordinal);
    *properties = (struct cudaDeviceProp){
        .major = card->major, .minor = card->minor, .pciBusID = card->bus, .totalGlobalMem = (size_t)card->mebibytes << 20,
        .multiProcessorCount = 108, .warpSize = 32, .maxThreadsPerBlock = 1024, .maxThreadsPerMultiProcessor = 2048,
        .regsPerMultiprocessor = 65536, .sharedMemPerBlock = 48 << 10, .unifiedAddressing = 1,
    };
    strcpy(properties->name, card->name);
    const char *digits = card->uuid + strlen("GPU");
    for (int byte = 0; byte < 16; byte++, digits += 2) {
        digits += *digits == '-';
        sscanf(digits, "%2hhx", (unsigned char *)&properties->uuid.bytes[byte]);
    }
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *text, int size, int ordinal) {
    return require(ordinal) ?: (snprintf(text, size, "0000:%02X:00.0", visible[ordinal].bus), cudaSuccess);
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int ordinal, int peer) {
    if (require(ordinal) || require(peer)) return last_error;
    *can = ordinal != peer && strcmp(visible[ordinal].fault, "no-peers") && strcmp(visible[peer].fault, "no-peers");
    return cudaSuccess;
}

/* Memory */

static struct block block_at(const char *address) {
    struct block found = {.holder = -1};
    pthread_mutex_lock(&lock);
    for (struct block *block = blocks; block < blocks + MOST_BLOCKS; block++)
        if (address >= block->start && address < block->start + block->size) found = *block;
    pthread_mutex_unlock(&lock);
    return found;
}

int stand_in_holder(const void *address) {
    int holder = block_at(address).holder;
    return holder == PINNED ? -1 : holder;
}

static cudaError_t allocate(void **address, size_t size, int holder) {
    struct card *card = stand_in_card(holder);
    struct block *block = blocks;
    *address = MAP_FAILED;
    pthread_mutex_lock(&lock);
    while (block < blocks + MOST_BLOCKS && block->start) block++;
    if (block < blocks + MOST_BLOCKS && (!card || card->used + size <= (size_t)card->mebibytes << 20))
        *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*address != MAP_FAILED) {
        madvise(*address, size, MADV_HUGEPAGE);
        *block = (struct block){*address, size, holder};
        if (card) card->used += size;
    }
    pthread_mutex_unlock(&lock);
    return *address == MAP_FAILED ? (*address = NULL, fail(cudaErrorMemoryAllocation)) : cudaSuccess;
}

cudaError_t cudaFree(void *address) {
    pthread_mutex_lock(&lock);
    for (struct block *block = blocks; address && block < blocks + MOST_BLOCKS; block++) {
        if (block->start != address) continue;
        munmap(address, block->size);
        if (block->holder != PINNED) visible[block->holder].used -= block->size;
        *block = (struct block){0};
    }
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **address, size_t size) { return require(current) ?: allocate(address, size, current); }
cudaError_t cudaHostAlloc(void **address, size_t size, unsigned flags) { return allocate(address, size, PINNED); }
cudaError_t cudaFreeHost(void *address) { return cudaFree(address); }

cudaError_t cudaMemGetInfo(size_t *unused, size_t *total) {
    if (require(current)) return last_error;
    *total = (size_t)visible[current].mebibytes << 20;
    *unused = *total - visible[current].used;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *address) {
    int holder = block_at(address).holder;
    attributes->type = holder >= 0 ? cudaMemoryTypeDevice : holder == PINNED ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
    attributes->device = holder >= 0 ? holder : current;
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream) {
    return memmove(target, source, size), cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *target, int value, size_t size, cudaStream_t stream) { return memset(target, value, size), cudaSuccess; }

/* Waiting. A card whose fault is "error-NUMBER" gives that cudaError_t. */

cudaError_t cudaDeviceSynchronize(void) {
    int error;
    return require(current) ?: sscanf(visible[current].fault, "error-%d", &error) == 1 ? fail(error) : cudaSuccess;
}

#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **dependencies, const cudaGraphEdgeData **edges, size_t *length) {
    return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}
#endif

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return cudaDeviceSynchronize(); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) { return cudaSuccess; }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) { return *stream = malloc(1), cudaSuccess; }
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) { return *status = 0, cudaSuccess; }
cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) { return cudaSuccess; }
cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { return *least = 0, *greatest = -5, cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) { return *event = malloc(1), cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return free(event), cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return cudaSuccess; }
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) { return cudaSuccess; }
cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return cudaSuccess; }
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) { return *milliseconds = 1, cudaSuccess; }

/* Kernels. An operator that host_kernels.py does not cover must fail, and not leave its result unwritten. */

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream) {
    return fail(cudaErrorNotSupported);
}

int __cudaLaunchKernel(void) { return fail(cudaErrorNotSupported); }

/* The driver and cuBLAS. torch's autograd threads want a context and a handle, and do nothing with them here. */

int cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *is_active) { return *flags = 0, *is_active = 1, 0; }
int cuCtxGetCurrent(void **context) { return *context = &visible[current], 0; }
int cublasCreate_v2(void **handle) { return *handle = malloc(1), 0; }
int cublasDestroy_v2(void *handle) { return free(handle), 0; }
int cublasSetStream_v2(void *handle, void *stream) { return 0; }
int cublasSetWorkspace_v2(void *handle, void *workspace, size_t size) { return 0; }
int cublasSetMathMode(void *handle, int mode) { return 0; }

/* For Python, NVML fails to start, so that torch counts through the runtime, and never finds a real card of this machine. */

int nvmlInit(void) { return 9; /* NVML_ERROR_DRIVER_NOT_LOADED */ }

/* To word its error for a full card, torch loads all of these, and calls the first three. */

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **handle) { return *handle = visible, 0; }
int nvmlDeviceGetComputeRunningProcesses(void *handle, unsigned *length, void *processes) { return *length = 0, 0; }

#define UNSUPPORTED(name) int name(void) { return 801; /* CUDA_ERROR_NOT_SUPPORTED */ }
UNSUPPORTED(cuGetErrorString)
UNSUPPORTED(cuMemAddressFree)
UNSUPPORTED(cuMemAddressReserve)
UNSUPPORTED(cuMemCreate)
UNSUPPORTED(cuMemMap)
UNSUPPORTED(cuMemRelease)
UNSUPPORTED(cuMemSetAccess)
UNSUPPORTED(cuMemUnmap)
UNSUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType)
UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
UNSUPPORTED(nvmlSystemGetCudaDriverVersion_v2)

#if CUDART_VERSION >= 13000
static UNSUPPORTED(any_other)

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status) {
    if (status) *status = cudaDriverEntryPointSuccess;
    return *function = dlsym(RTLD_DEFAULT, name) ?: any_other, cudaSuccess;
}
#endif
