//// open_basis
typedef struct
{
   int* rows;      /* for each LP column, 1 + its row of the basis inverse, or 0 if it has none */
   double* values; /* one such row; whoever reads an entry clears it */
   int* indices;   /* of its nonzeros */
   int count;
} Basis;

static SCIP_RETCODE open_basis(SCIP* scip, Basis* basis)
{
   SCIP_CALL( SCIPallocClearBufferArray(scip, &basis->rows, SCIPgetNLPCols(scip)) );
   SCIP_CALL( SCIPallocClearBufferArray(scip, &basis->values, SCIPgetNLPRows(scip) + 1) );
   SCIP_CALL( SCIPallocBufferArray(scip, &basis->indices, SCIPgetNLPRows(scip) + 1) );
   if( SCIPisLPSolBasic(scip) )
   {
      SCIP_CALL( SCIPgetLPBasisInd(scip, basis->indices) );
      for( int row = 0; row < SCIPgetNLPRows(scip); ++row )
         if( basis->indices[row] >= 0 )
            basis->rows[basis->indices[row]] = row + 1;
   }
   return SCIP_OKAY;
}

/* Fetches a column's row of the basis inverse, which is empty if the column is not basic. */
static SCIP_RETCODE inverse_row(SCIP* scip, Basis* basis, SCIP_COL* col)
{
   int row = basis->rows[SCIPcolGetLPPos(col)] - 1;

   basis->count = 0;
   if( row >= 0 )
   {
      SCIP_CALL( SCIPgetLPBInvRow(scip, row, basis->values, basis->indices, &basis->count) );
   }
   if( basis->count < 0 ) /* the LP solver gave a dense row */
      for( basis->count = 0; basis->count < SCIPgetNLPRows(scip); ++basis->count )
         basis->indices[basis->count] = basis->count;
   return SCIP_OKAY;
}

static void close_basis(SCIP* scip, Basis* basis)
{
   SCIPfreeBufferArray(scip, &basis->indices);
   SCIPfreeBufferArray(scip, &basis->values);
   SCIPfreeBufferArray(scip, &basis->rows);
}

//// basis_inverse
static SCIP_RETCODE basis_inverse(const Node* node)
{
   Basis basis;

   SCIP_CALL( open_basis(node->scip, &basis) );
   for( int k = 0; k < node->count; ++k )
   {
      double squares = 0, f = fraction(node, k), step;
      SCIP_CALL( inverse_row(node->scip, &basis, node->cols[k]) );
      for( int i = 0; i < basis.count; ++i )
      {
         squares += basis.values[basis.indices[i]] * basis.values[basis.indices[i]];
         basis.values[basis.indices[i]] = 0;
      }
      step = ratio(1.0, sqrt(squares));
      put(node, k, 0, step);
      put(node, k, 1, f * (1 - f) * sqrt(step));
   }
   close_basis(node->scip, &basis);
   return SCIP_OKAY;
}

//// tableau
#define BATCH 32 /* candidates at a time, so that each column is walked once for all of them */

/* A non-basic variable that may move in the direction sign lowers candidate b by sign * rates[b] a unit. */
static void add_move(double ease[2][BATCH], const double* rates, double sign, double cost)
{
   double weight = 1 / cost;

   for( int b = 0; b < BATCH; ++b )
   {
      double rate = sign * rates[b];
      ease[0][b] += rate > 0 ? weight * rate * rate : 0.0;
      ease[1][b] += rate < 0 ? weight * rate * rate : 0.0;
   }
}

static SCIP_RETCODE tableau(const Node* node)
{
   SCIP* scip = node->scip;
   int width = SCIPgetNLPCols(scip), height = SCIPgetNLPRows(scip);
   Basis basis;
   double* costs;
   double* inverse; /* the batch's rows of the basis inverse, BATCH values for each LP row */
   int* touched;    /* for each LP row, 1 + the first candidate of the last batch that had a nonzero there */

   SCIP_CALL( open_basis(scip, &basis) );
   SCIP_CALL( move_costs(scip, &costs) );
   SCIP_CALL( SCIPallocBufferArray(scip, &inverse, (height + 1) * BATCH) );
   SCIP_CALL( SCIPallocClearBufferArray(scip, &touched, height + 1) );
   for( int first = 0; first < node->count; first += BATCH )
   {
      int batch = MIN(BATCH, node->count - first);
      double ease[2][BATCH] = {{0}}, least = costs[width];

      for( int b = 0; b < batch; ++b )
      {
         SCIP_CALL( inverse_row(scip, &basis, node->cols[first + b]) );
         for( int i = 0; i < basis.count; ++i )
         {
            int at = basis.indices[i];
            if( basis.values[at] != 0 && touched[at] != first + 1 )
            {
               touched[at] = first + 1;
               memset(inverse + at * BATCH, 0, BATCH * sizeof(double));
            }
            inverse[at * BATCH + b] = basis.values[at];
            basis.values[at] = 0;
         }
      }
      for( int at = 0; at < height; ++at )
      {
         SCIP_ROW* row = SCIPgetLPRows(scip)[at];
         double sign = SCIProwGetBasisStatus(row) == SCIP_BASESTAT_LOWER ? -1.0 : 1.0;
         if( touched[at] == first + 1 && is_binding(row) && SCIProwGetLhs(row) != SCIProwGetRhs(row) )
            add_move(ease, inverse + at * BATCH, sign, fabs(SCIProwGetDualsol(row)) + least);
      }
      for( int j = 0; j < width; ++j )
      {
         SCIP_COL* col = SCIPgetLPCols(scip)[j];
         double rates[BATCH] = {0};
         if( basis.rows[j] || costs[j] == INFINITY )
            continue;
         for( int i = 0; i < SCIPcolGetNLPNonz(col); ++i )
         {
            int at = SCIProwGetLPPos(SCIPcolGetRows(col)[i]);
            double coefficient = SCIPcolGetVals(col)[i];
            if( touched[at] == first + 1 )
               for( int b = 0; b < BATCH; ++b )
                  rates[b] += coefficient * inverse[at * BATCH + b];
         }
         if( SCIPcolGetBasisStatus(col) != SCIP_BASESTAT_UPPER )
            add_move(ease, rates, 1.0, costs[j] + least);
         if( SCIPcolGetBasisStatus(col) != SCIP_BASESTAT_LOWER )
            add_move(ease, rates, -1.0, costs[j] + least);
      }
      for( int b = 0; b < batch; ++b )
      {
         double basic = basis.rows[SCIPcolGetLPPos(node->cols[first + b])] > 0, f = fraction(node, first + b);
         double down = basic / sqrt(larger(ease[0][b], 1e-6 / least));
         double up = basic / sqrt(larger(ease[1][b], 1e-6 / least));
         put(node, first + b, 0, down);
         put(node, first + b, 1, up);
         put(node, first + b, 2, f * (1 - f) * sqrt(down * up));
      }
   }
   SCIPfreeBufferArray(scip, &touched);
   SCIPfreeBufferArray(scip, &inverse);
   SCIPfreeBufferArray(scip, &costs);
   close_basis(scip, &basis);
   return SCIP_OKAY;
}

