/* Answers NCCL's calls, so that torch's own ProcessGroupNCCL runs. The ranks meet in a file in the folder STAND_IN_FABRIC.
 *
 * A call returns when all ranks have made it. As in NCCL, a rank whose peers never call waits for ever.
 */

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cards.h"

enum { MOST_RANKS = 16, PIECE = 4 << 20 };
/* From nccl.h, which needs the headers of CUDA's compiler. */
enum { SUCCESS = 0, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, INVALID_USAGE = 5 };
enum { INT8, UINT8, INT32, UINT32, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64, BFLOAT16 };
enum { SUM };
static const size_t SIZE_OF[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
typedef struct { char name[128]; } unique_id;

enum collective { ALL_REDUCE, BROADCAST, ALL_GATHER };
struct call { size_t collective, count, type, root; };
struct seat { char uuid[48]; struct call call; _Alignas(8) char piece[PIECE]; };
struct meeting { atomic_long arrivals; struct seat seats[MOST_RANKS]; };
struct communicator { struct meeting *meeting; int rank, ranks, ordinal; long rounds; };

static char last_error[256];

static void note(const char *level, const char *text) {
    const char *pattern = getenv("NCCL_DEBUG_FILE");
    if (!pattern || !getenv("NCCL_DEBUG")) return;
    char path[4096];
    const char *mark = strstr(pattern, "%p");
    if (mark) snprintf(path, sizeof path, "%.*s%d%s", (int)(mark - pattern), pattern, getpid(), mark + 2);
    FILE *log = fopen(mark ? path : pattern, "a");
    if (!log) return;
    fprintf(log, "stand-in:%d NCCL %s %s\n", getpid(), level, text);
    fclose(log);
}

static int refuse(int result, const char *why) {
    snprintf(last_error, sizeof last_error, "%s", why);
    note("WARN", why);
    return result;
}

static void wait_for_all(struct communicator *own) {
    own->rounds++;
    own->meeting->arrivals++;
    while (own->meeting->arrivals < own->rounds * own->ranks) usleep(200);
}

int ncclGetUniqueId(unique_id *id) {
    *id = (unique_id){0};
    char path[4096];
    int length = snprintf(path, sizeof path, "%s/XXXXXX", getenv("STAND_IN_FABRIC")), file = mkstemp(path);
    if (file < 0 || ftruncate(file, sizeof(struct meeting))) return refuse(SYSTEM_ERROR, "The stand-in cannot make its file");
    memcpy(id->name, path + length - 6, 6);
    return close(file), SUCCESS;
}

/* A communicator belongs to the card that was current when it was made. */
int ncclCommInitRank(struct communicator **made, int ranks, unique_id id, int rank) {
    char text[4096];
    snprintf(text, sizeof text, "%s/%s", getenv("STAND_IN_FABRIC"), id.name);
    int file = open(text, O_RDWR);
    struct meeting *meeting = mmap(NULL, sizeof *meeting, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (meeting == MAP_FAILED || ranks > MOST_RANKS) return refuse(SYSTEM_ERROR, "The stand-in cannot join the other ranks");
    struct communicator *own = *made = malloc(sizeof *own);
    *own = (struct communicator){meeting, rank, ranks, stand_in_current()};
    strcpy(meeting->seats[rank].uuid, stand_in_card(own->ordinal)->uuid);
    wait_for_all(own);
    for (int one = 0; one < ranks; one++)
        for (int other = 0; other < one; other++) {
            if (strcmp(meeting->seats[one].uuid, meeting->seats[other].uuid)) continue;
            snprintf(text, sizeof text, "Duplicate GPU detected : rank %d and rank %d both on one CUDA device", other, one);
            return refuse(INVALID_USAGE, text);
        }
    int next = (rank + 1) % ranks, is_near = strstr(getenv("STAND_IN_CARDS"), meeting->seats[next].uuid) != NULL;
    snprintf(text, sizeof text, "Channel 00/0 : %d -> %d via %s", rank, next, is_near ? "P2P/IPC" : "NET/Socket/0");
    note("INFO", text);
    return SUCCESS;
}

int ncclCommInitRankConfig(struct communicator **made, int ranks, unique_id id, int rank, void *config) {
    return ncclCommInitRank(made, ranks, id, rank);
}

#define ADD_UP(type) \
    for (int rank = 1; rank < own->ranks; rank++) \
        for (size_t each = 0; each < size / sizeof(type); each++) ((type *)target)[each] += ((type *)seats[rank].piece)[each];

static void add_up(struct communicator *own, char *target, size_t size, int type) {
    struct seat *seats = own->meeting->seats;
    memcpy(target, seats[0].piece, size);
    if (type == UINT8) ADD_UP(uint8_t)
    if (type == INT32) ADD_UP(int32_t)
    if (type == INT64) ADD_UP(int64_t)
    if (type == FLOAT32) ADD_UP(float)
    if (size == PIECE && !strcmp(stand_in_card(own->ordinal)->fault, "sum")) target[2] ^= 1;
}

/* NCCL itself hangs, or spoils memory, where this refuses. */
static int exchange(struct communicator *own, struct call call, const char *source, char *target) {
    struct seat *seats = own->meeting->seats;
    size_t total = call.count * SIZE_OF[call.type];
    if (total && (stand_in_holder(source) != own->ordinal || stand_in_holder(target) != own->ordinal))
        return refuse(INVALID_ARGUMENT, "A buffer is not on the communicator's card");
    while (!strcmp(stand_in_card(own->ordinal)->fault, "hang")) pause();
    seats[own->rank].call = call;
    for (size_t start = 0; start < total; start += PIECE) {
        size_t size = total - start < PIECE ? total - start : PIECE;
        memcpy(seats[own->rank].piece, source + start, size);
        wait_for_all(own);
        for (int rank = 0; rank < own->ranks; rank++)
            if (memcmp(&seats[rank].call, &call, sizeof call)) return refuse(INVALID_USAGE, "The ranks made different calls");
        if (call.collective == ALL_REDUCE) add_up(own, target + start, size, call.type);
        if (call.collective == BROADCAST) memcpy(target + start, seats[call.root].piece, size);
        for (int rank = 0; call.collective == ALL_GATHER && rank < own->ranks; rank++)
            memcpy(target + rank * total + start, seats[rank].piece, size);
        wait_for_all(own);
    }
    return SUCCESS;
}

int ncclAllReduce(const void *source, void *target, size_t count, int type, int operation, struct communicator *own, void *stream) {
    if (operation != SUM || (type != UINT8 && type != INT32 && type != INT64 && type != FLOAT32))
        return refuse(INVALID_ARGUMENT, "The stand-in lacks this reduction");
    return exchange(own, (struct call){ALL_REDUCE, count, type}, source, target);
}

int ncclBroadcast(const void *source, void *target, size_t count, int type, int root, struct communicator *own, void *stream) {
    return exchange(own, (struct call){BROADCAST, count, type, root}, source, target);
}

int ncclBcast(void *buffer, size_t count, int type, int root, struct communicator *own, void *stream) {
    return ncclBroadcast(buffer, buffer, count, type, root, own, stream);
}

int ncclAllGather(const void *source, void *target, size_t count, int type, struct communicator *own, void *stream) {
    return exchange(own, (struct call){ALL_GATHER, count, type}, source, target);
}

const char *ncclGetLastError(struct communicator *own) { return last_error; }
int ncclCommGetAsyncError(struct communicator *own, int *result) { return *result = SUCCESS; }
int ncclCommCount(struct communicator *own, int *ranks) { return *ranks = own->ranks, SUCCESS; }
int ncclCommUserRank(struct communicator *own, int *rank) { return *rank = own->rank, SUCCESS; }
int ncclGroupStart(void) { return SUCCESS; }
int ncclGroupEnd(void) { return SUCCESS; }
int ncclCommFinalize(struct communicator *own) { return SUCCESS; }
int ncclCommDestroy(struct communicator *own) { return SUCCESS; }
int ncclCommAbort(struct communicator *own) { return SUCCESS; }
