"""The Matmul object: a whole product, which the vendor's library tiles and moves.

`calls` has the object, and `config` and `tiling` have what describes it. Results are computed when
they are asked for (`inputs`, `outputs`, `batches`). The other modules model what the card does
meanwhile: on which pipes and cores it works (`routes`, `client`, `servers`), and which memory it
takes (`buffers`, `workspace`).
"""
