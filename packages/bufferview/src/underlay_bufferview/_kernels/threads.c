/* Running the pieces of a large job on several threads.
 *
 * The threads are started for one job and joined at its end. A pool would start faster, but a
 * forked child inherits a pool's locks without its threads; this leaves nothing to inherit. */
#include "variant.h"

#ifdef _WIN32
void bv_run_pieces(bv_piece_fn *run, void *job, int pieces, int threads) {
    for (int piece = 0; piece < pieces; piece++) run(job, piece);
}
#else
#include <pthread.h>

typedef struct {
    bv_piece_fn *run;
    void *job;
    int pieces, next;
} queue;

static void *work(void *shared) {
    queue *q = shared;
    for (int piece; (piece = __atomic_fetch_add(&q->next, 1, __ATOMIC_RELAXED)) < q->pieces;) {
        q->run(q->job, piece);
    }
    return NULL;
}

void bv_run_pieces(bv_piece_fn *run, void *job, int pieces, int threads) {
    queue q = {run, job, pieces, 0};
    pthread_t helpers[BV_MAX_PIECES];
    int started = 0;
    /* If a thread cannot be started, the others do its share. */
    while (started + 1 < threads && started + 1 < pieces) {
        if (pthread_create(&helpers[started], NULL, work, &q)) break;
        started++;
    }
    work(&q);
    while (started) pthread_join(helpers[--started], NULL);
}
#endif

/* A piece has at least this many positions on the axis that is cut, unless no axis is so long,
 * so that pieces do not share cache lines or split the patches of a transposition. */
#define GRAIN 64

bv_split bv_plan_split(const bv_array *a, const ptrdiff_t *strides) {
    ptrdiff_t nbytes = a->itemsize;
    for (int d = 0; d < a->ndim; d++) nbytes *= a->shape[d];
    if (nbytes < 2 * BV_PIECE_BYTES || !a->ndim) return (bv_split){.pieces = 1};
    ptrdiff_t pieces = nbytes / BV_PIECE_BYTES;
    if (pieces > BV_MAX_PIECES) pieces = BV_MAX_PIECES;
    int longest = 0, outermost = -1;
    for (int d = 0; d < a->ndim; d++) {
        if (a->shape[d] > a->shape[longest]) longest = d;
        if (a->shape[d] < GRAIN * pieces) continue;
        if (outermost < 0 || bv_abs(strides[d]) > bv_abs(strides[outermost])) outermost = d;
    }
    const int axis = outermost < 0 ? longest : outermost;
    const ptrdiff_t length = a->shape[axis], grain = length < 2 * GRAIN ? 1 : GRAIN;
    const ptrdiff_t size = ((length - 1) / pieces / grain + 1) * grain;
    return (bv_split){(int)((length - 1) / size + 1), axis, size};
}

ptrdiff_t bv_cut(bv_array *part, ptrdiff_t *shape, bv_split split, int piece) {
    if (split.pieces == 1) return 0;
    const ptrdiff_t first = piece * split.size, left = part->shape[split.axis] - first;
    part->shape = memcpy(shape, part->shape, (size_t)part->ndim * sizeof *shape);
    shape[split.axis] = left < split.size ? left : split.size;
    return first;
}
