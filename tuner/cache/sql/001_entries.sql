-- Schema 1. A released file of this folder never changes: add the next number instead.

CREATE TABLE entries (
  id INTEGER PRIMARY KEY,

  -- The key: the device, then the problem.
  arch TEXT NOT NULL,
  model TEXT NOT NULL,
  compute_units INTEGER NOT NULL,
  m INTEGER NOT NULL,
  n INTEGER NOT NULL,
  k INTEGER NOT NULL,
  batch INTEGER NOT NULL,
  layout TEXT NOT NULL,
  a_dtype TEXT NOT NULL,
  b_dtype TEXT NOT NULL,
  out_dtype TEXT NOT NULL,
  scale TEXT NOT NULL,
  epilogue TEXT NOT NULL,
  accumulate INTEGER NOT NULL,
  activation TEXT NOT NULL,
  pre_activation INTEGER NOT NULL,
  amax INTEGER NOT NULL,
  fast_math INTEGER NOT NULL,
  bias_dtype TEXT NOT NULL,
  bias_grad_dtype TEXT NOT NULL,
  pre_activation_dtype TEXT NOT NULL,
  a_alignment INTEGER NOT NULL,
  b_alignment INTEGER NOT NULL,
  out_alignment INTEGER NOT NULL,

  -- Copied from the record, for filtering and sorting. The kernel is NULL where all that is known
  -- is which configs are barred.
  kernel TEXT,
  config TEXT,
  time_us REAL,
  vendor_time_us REAL,
  tuned_at_s INTEGER NOT NULL,

  hits INTEGER NOT NULL,
  launches INTEGER NOT NULL,
  used_at_s INTEGER NOT NULL,

  -- JSON: the winners, the pin, the searches made and the faults found.
  record TEXT NOT NULL,

  tokens INTEGER AS (iif(layout = 'NT', k, m)),
  fixed_size INTEGER AS (iif(layout = 'NT', m, k)),
  saved_us REAL AS (coalesce(launches * (vendor_time_us - time_us), 0))
);

-- The token count comes late, so that a problem's neighbours lie beside it.
CREATE UNIQUE INDEX entries_by_key ON entries (
  arch, model, compute_units, n, fixed_size, batch, layout, a_dtype, b_dtype, out_dtype, scale,
  epilogue, accumulate, activation, pre_activation, amax, fast_math, bias_dtype, bias_grad_dtype,
  pre_activation_dtype, b_alignment, out_alignment, tokens, a_alignment
);

-- Apart from the entries, since they are twenty times the size and seldom read.
CREATE TABLE candidates (
  entry_id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
  results TEXT NOT NULL  -- A JSON array.
);

CREATE TABLE misses (
  arch TEXT NOT NULL,
  model TEXT NOT NULL,
  compute_units INTEGER NOT NULL,
  problem TEXT NOT NULL,  -- JSON.
  count INTEGER NOT NULL,
  seen_at_s INTEGER NOT NULL,
  UNIQUE (arch, model, compute_units, problem)
);

-- Sums over the entries, so that asking for the status costs the same at any size.
CREATE TABLE totals (
  row_count INTEGER NOT NULL,
  hits INTEGER NOT NULL,
  launches INTEGER NOT NULL,
  saved_us REAL NOT NULL
);
INSERT INTO totals VALUES (0, 0, 0, 0);

CREATE TRIGGER total_inserts AFTER INSERT ON entries BEGIN
  UPDATE totals SET
    row_count = row_count + (new.kernel IS NOT NULL),
    hits = hits + new.hits,
    launches = launches + new.launches,
    saved_us = saved_us + new.saved_us;
END;

CREATE TRIGGER total_updates AFTER UPDATE ON entries BEGIN
  UPDATE totals SET
    row_count = row_count + (new.kernel IS NOT NULL) - (old.kernel IS NOT NULL),
    hits = hits + (new.hits - old.hits),
    launches = launches + (new.launches - old.launches),
    saved_us = saved_us + (new.saved_us - old.saved_us);
END;

CREATE TRIGGER total_deletes AFTER DELETE ON entries BEGIN
  UPDATE totals SET
    row_count = row_count - (old.kernel IS NOT NULL),
    hits = hits - old.hits,
    launches = launches - old.launches,
    saved_us = saved_us - old.saved_us;
END;
