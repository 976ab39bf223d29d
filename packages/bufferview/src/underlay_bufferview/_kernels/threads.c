/* Cutting a large array into pieces, and running them on several threads.
 *
 * The threads are started for one job and joined at its end. A pool would start faster, but a
 * forked child inherits a pool's locks without its threads; this leaves nothing to inherit. */
#include "walk.h"

/* A piece has at least this many positions on the axis that is cut, unless no axis is so long,
 * so that pieces do not share cache lines or split the patches of a transposition. */
#define GRAIN 64

typedef struct {
    bv_piece whole;
    bv_piece_fn *run;
    void *out;
    int axis, pieces, next;
    ptrdiff_t size; /* of a piece, on that axis */
} job;

static void run_piece(const job *j, int index) {
    ptrdiff_t shape[BV_MAX_DIMS];
    bv_piece piece = j->whole;
    bv_array *a = &piece.source;
    const ptrdiff_t first = index * j->size;
    a->shape = memcpy(shape, a->shape, (size_t)a->ndim * sizeof *shape);
    shape[j->axis] = bv_min(shape[j->axis] - first, j->size);
    bv_advance(a, first * a->strides[j->axis]);
    piece.index = index;
    piece.offset = first * piece.to[j->axis];
    j->run(j->out, &piece);
}

#ifdef _WIN32
static void run_all(job *j, int threads) {
    for (int index = 0; index < j->pieces; index++) run_piece(j, index);
}
#else
#include <pthread.h>

static void *work(void *shared) {
    job *j = shared;
    for (int index; (index = __atomic_fetch_add(&j->next, 1, __ATOMIC_RELAXED)) < j->pieces;) {
        run_piece(j, index);
    }
    return NULL;
}

static void run_all(job *j, int threads) {
    pthread_t helpers[BV_MAX_PIECES];
    int started = 0;
    /* If a thread cannot be started, the others do its share. */
    while (started + 1 < threads && !pthread_create(&helpers[started], NULL, work, j)) started++;
    work(j);
    while (started) pthread_join(helpers[--started], NULL);
}
#endif

int bv_run_pieces(bv_piece_fn *run, void *out, bv_piece whole, int threads) {
    const bv_array *a = &whole.source;
    ptrdiff_t nbytes = a->itemsize;
    for (int d = 0; d < a->ndim; d++) nbytes *= a->shape[d];
    const ptrdiff_t wanted = bv_min(nbytes / BV_PIECE_BYTES, BV_MAX_PIECES);
    if (wanted < 2 || !a->ndim) {
        run(out, &whole);
        return 1;
    }
    int longest = 0, outermost = -1;
    for (int d = 0; d < a->ndim; d++) {
        if (a->shape[d] > a->shape[longest]) longest = d;
        if (a->shape[d] < GRAIN * wanted) continue;
        if (outermost < 0 || bv_abs(whole.to[d]) > bv_abs(whole.to[outermost])) outermost = d;
    }
    job j = {whole, run, out, .axis = outermost < 0 ? longest : outermost};
    const ptrdiff_t length = a->shape[j.axis], grain = length < 2 * GRAIN ? 1 : GRAIN;
    j.size = ((length - 1) / wanted / grain + 1) * grain;
    j.pieces = (int)((length - 1) / j.size + 1);
    run_all(&j, (int)bv_min(threads, j.pieces));
    return j.pieces;
}
