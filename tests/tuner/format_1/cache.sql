-- A cache of schema 1, as sqlite3's .dump prints it. It stands for users' files: never change it.
PRAGMA application_id = 1734700388;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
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
INSERT INTO entries VALUES(1,'sm_90','Test GPU',132,128,128,128,1,'TN','e4m3','e4m3','bf16','mx','none',0,'none',0,0,0,'none','none','none',16,16,16,'ours','ours id=5',4.5,NULL,1700000000,0,0,0,'{"tuned_at_s":1700000000,"pin":{"kernel":"ours","config":{"id":5},"time_us":4.5,"spread_us":0.0,"fingerprint":"o1"}}');
INSERT INTO entries VALUES(2,'sm_90','Test GPU',132,16,6144,4096,1,'TN','bf16','bf16','bf16','none','none',0,'none',0,0,0,'none','none','none',16,16,16,'ours','ours stages=4 tile_n=64',18.5,24.249999999999999999,1700000000,3,1000,1700000600,'{"tuned_at_s":1700000000,"winner":{"kernel":"ours","config":{"stages":4,"tile_n":64},"time_us":18.5,"spread_us":0.125,"fingerprint":"o1"},"constant_b":{"kernel":"ours","config":{"stages":6,"tile_n":64},"time_us":17.0,"spread_us":0.25,"fingerprint":"o1"},"vendor_time_us":24.25,"partial":false,"contended":false,"searches":[{"only_family":"","exhaustive":false,"cut_at_s":0.0}],"faults":[{"kernel":"ours","config":{"id":13},"verdict":"crashed","time_us":null,"reason":"an illegal address was read","fingerprint":"o1"}]}');
INSERT INTO entries VALUES(3,'sm_90','Test GPU',132,4096,14336,2048,1,'NT','bf16','bf16','f32','none','bgradb',1,'none',0,0,0,'none','f32','none',16,16,16,'vendor','vendor algorithm=7',400.0,NULL,1700000000,0,0,0,'{"tuned_at_s":1700000000,"winner":{"kernel":"vendor","config":{"algorithm":7},"time_us":400.0,"spread_us":2.0,"fingerprint":"v1"},"partial":true,"contended":true,"searches":[{"only_family":"vendor","exhaustive":true,"cut_at_s":0.5}],"unverified":[{"kernel":"vendor","config":{"algorithm":7}}]}');
CREATE TABLE candidates (
  entry_id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
  results TEXT NOT NULL  -- A JSON array.
);
INSERT INTO candidates VALUES(2,'[{"kernel":"vendor","config":{},"verdict":"timed","time_us":24.25,"reason":"","fingerprint":"v1"},{"kernel":"ours","config":{"stages":4,"tile_n":64},"verdict":"timed","time_us":18.5,"reason":"","fingerprint":"o1"},{"kernel":"ours","config":{"stages":6,"tile_n":64},"verdict":"timed","time_us":19.0,"reason":"","fingerprint":"o1"},{"kernel":"ours","config":{"id":13},"verdict":"crashed","time_us":null,"reason":"an illegal address was read","fingerprint":"o1"}]');
INSERT INTO candidates VALUES(3,'[{"kernel":"vendor","config":{"algorithm":7},"verdict":"timed","time_us":400.0,"reason":"","fingerprint":"v1"},{"kernel":"vendor","config":{"algorithm":8},"verdict":"skipped","time_us":null,"reason":"the time budget ended first","fingerprint":"v1"}]');
CREATE TABLE misses (
  arch TEXT NOT NULL,
  model TEXT NOT NULL,
  compute_units INTEGER NOT NULL,
  problem TEXT NOT NULL,  -- JSON.
  count INTEGER NOT NULL,
  seen_at_s INTEGER NOT NULL,
  UNIQUE (arch, model, compute_units, problem)
);
INSERT INTO misses VALUES('sm_90','Test GPU',132,'{"m":7,"n":6144,"k":4096,"batch":1,"layout":"TN","a_dtype":"bf16","b_dtype":"bf16","out_dtype":"bf16","scale":"none","epilogue":"none","accumulate":false,"activation":"none","pre_activation":false,"amax":false,"fast_math":false,"bias_dtype":null,"bias_grad_dtype":null,"pre_activation_dtype":null,"a_alignment":16,"b_alignment":16,"out_alignment":16}',5,1700000600);
CREATE TABLE totals (
  row_count INTEGER NOT NULL,
  hits INTEGER NOT NULL,
  launches INTEGER NOT NULL,
  saved_us REAL NOT NULL
);
INSERT INTO totals VALUES(3,3,1000,5750.0);
CREATE UNIQUE INDEX entries_by_key ON entries (
  arch, model, compute_units, n, fixed_size, batch, layout, a_dtype, b_dtype, out_dtype, scale,
  epilogue, accumulate, activation, pre_activation, amax, fast_math, bias_dtype, bias_grad_dtype,
  pre_activation_dtype, b_alignment, out_alignment, tokens, a_alignment
);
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
COMMIT;
