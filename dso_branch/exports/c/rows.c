//// root_degrees
static SCIP_RETCODE root_degrees(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      Tally sizes = {0, 0, 0, 0, 0, 0};
      for( int i = 0; i < SCIPcolGetNLPNonz(node->cols[k]); ++i )
         tally(&sizes, SCIProwGetNNonz(SCIPcolGetRows(node->cols[k])[i]));
      put(node, k, 0, sizes.count);
      put_statistics(node, k, 1, &sizes);
   }
   return SCIP_OKAY;
}

//// root_coefficients
static SCIP_RETCODE root_coefficients(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      Tally negative = {0, 0, 0, 0, 0, 0}, positive = {0, 0, 0, 0, 0, 0};
      for( int i = 0; i < SCIPcolGetNLPNonz(node->cols[k]); ++i )
      {
         double value = SCIPcolGetVals(node->cols[k])[i];
         tally(value < 0 ? &negative : &positive, value);
      }
      put(node, k, 0, negative.count);
      put_statistics(node, k, 1, &negative);
      put(node, k, 5, positive.count);
      put_statistics(node, k, 6, &positive);
   }
   return SCIP_OKAY;
}

//// degrees
static SCIP_RETCODE degrees(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      Tally sizes = {0, 0, 0, 0, 0, 0};
      double mean;
      for( int i = 0; i < SCIPcolGetNLPNonz(node->cols[k]); ++i )
         tally(&sizes, SCIProwGetNLPNonz(SCIPcolGetRows(node->cols[k])[i]));
      mean = put_statistics(node, k, 0, &sizes);
      put(node, k, 4, ratio(sizes.high, sizes.high + node->needed[1 * node->count + k]));
      put(node, k, 5, ratio(mean, mean + node->needed[2 * node->count + k]));
      put(node, k, 6, ratio(sizes.low, sizes.low + node->needed[3 * node->count + k]));
   }
   return SCIP_OKAY;
}

//// side_ratios
static SCIP_RETCODE side_ratios(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      double extremes[4] = {-1, 1, -1, 1}; /* over sides >= 0, then over sides < 0 */
      for( int i = 0; i < SCIPcolGetNLPNonz(node->cols[k]); ++i )
      {
         SCIP_ROW* row = SCIPcolGetRows(node->cols[k])[i];
         for( int left = 0; left < 2; ++left )
         {
            double value = (1 - 2 * left) * SCIPcolGetVals(node->cols[k])[i];
            double constant = SCIProwGetConstant(row);
            double side = left ? constant - SCIProwGetLhs(row) : SCIProwGetRhs(row) - constant;
            if( !SCIPisInfinity(node->scip, side) )
               widen(side < 0 ? extremes + 2 : extremes, value / (fabs(value) + fabs(side)));
         }
      }
      for( int i = 0; i < 4; ++i )
         put(node, k, i, extremes[i]);
   }
   return SCIP_OKAY;
}

//// row_table
/* A number for a row. data is whatever else it needs. */
typedef double (*RowNumber)(SCIP* scip, SCIP_ROW* row, const double* data);

/* That number for each of the candidates' rows, by LP position. With tight set, it is -1 for a row that is not. */
static SCIP_RETCODE row_table(const Node* node, SCIP_Bool tight, RowNumber number, const double* data, double** table)
{
   SCIP* scip = node->scip;

   SCIP_CALL( SCIPallocBufferArray(scip, table, SCIPgetNLPRows(scip) + 1) );
   for( int at = 0; at < SCIPgetNLPRows(scip); ++at )
      (*table)[at] = NAN;
   for( int k = 0; k < node->count; ++k )
   {
      for( int i = 0; i < SCIPcolGetNLPNonz(node->cols[k]); ++i )
      {
         SCIP_ROW* row = SCIPcolGetRows(node->cols[k])[i];
         double* entry = *table + SCIProwGetLPPos(row);
         if( isnan(*entry) )
         {
            double activity = tight ? SCIPgetRowActivity(scip, row) : 0.0;
            SCIP_Bool counts = !tight || SCIPisEQ(scip, activity, SCIProwGetLhs(row))
               || SCIPisEQ(scip, activity, SCIProwGetRhs(row));
            *entry = counts ? number(scip, row, data) : -1.0;
         }
      }
   }
   return SCIP_OKAY;
}

//// signed_sum
/* The sum of the sizes of a row's coefficients that have the sign of *sign. */
static double signed_sum(SCIP* scip, SCIP_ROW* row, const double* sign)
{
   double total = 0;

   (void)scip;
   for( int j = 0; j < SCIProwGetNNonz(row); ++j )
      total += larger(*sign * SCIProwGetVals(row)[j], 0.0);
   return total;
}

//// one_to_all
static SCIP_RETCODE one_to_all(const Node* node)
{
   const double plus = 1, minus = -1;
   double* positive;
   double* negative;

   SCIP_CALL( row_table(node, FALSE, signed_sum, &plus, &positive) );
   SCIP_CALL( row_table(node, FALSE, signed_sum, &minus, &negative) );
   for( int k = 0; k < node->count; ++k )
   {
      double extremes[8] = {0, 1, 0, 1, 0, 1, 0, 1}; /* pp, pn, np, nn */
      for( int i = 0; i < SCIPcolGetNLPNonz(node->cols[k]); ++i )
      {
         int at = SCIProwGetLPPos(SCIPcolGetRows(node->cols[k])[i]);
         double value = SCIPcolGetVals(node->cols[k])[i], size = fabs(value);
         widen(extremes + (value > 0 ? 0 : 4), size / (value > 0 ? positive[at] : size + positive[at]));
         widen(extremes + (value > 0 ? 2 : 6), size / (value > 0 ? size + negative[at] : negative[at]));
      }
      for( int i = 0; i < 8; ++i )
         put(node, k, i, extremes[i]);
   }
   SCIPfreeBufferArray(node->scip, &negative);
   SCIPfreeBufferArray(node->scip, &positive);
   return SCIP_OKAY;
}

//// describe_tight
/* Statistics of weight * |a| over each candidate's tight rows, and the sum of the weights. */
static SCIP_RETCODE describe_tight(const Node* node, RowNumber weight, const double* data)
{
   double* weights;

   SCIP_CALL( row_table(node, TRUE, weight, data, &weights) );
   for( int k = 0; k < node->count; ++k )
   {
      Tally weighted = {0, 0, 0, 0, 0, 0};
      double total = 0, mean;
      for( int i = 0; i < SCIPcolGetNLPNonz(node->cols[k]); ++i )
      {
         double own = weights[SCIProwGetLPPos(SCIPcolGetRows(node->cols[k])[i])];
         if( own >= 0 )
         {
            tally(&weighted, own * fabs(SCIPcolGetVals(node->cols[k])[i]));
            total += own;
         }
      }
      mean = put_statistics(node, k, 0, &weighted);
      put(node, k, 4, weighted.count * mean);
      put(node, k, 5, total);
   }
   SCIPfreeBufferArray(node->scip, &weights);
   return SCIP_OKAY;
}

//// tight_rows
static double unit_weight(SCIP* scip, SCIP_ROW* row, const double* data)
{
   (void)scip, (void)row, (void)data;
   return 1.0;
}

static SCIP_RETCODE tight_rows(const Node* node)
{
   return describe_tight(node, unit_weight, NULL);
}

//// tight_rows_by_norm
static double inverse_norm(SCIP* scip, SCIP_ROW* row, const double* data)
{
   const double plus = 1, minus = -1;
   double norm = signed_sum(scip, row, &plus) + signed_sum(scip, row, &minus);

   (void)data;
   return norm > 0 ? 1 / norm : 1.0;
}

static SCIP_RETCODE tight_rows_by_norm(const Node* node)
{
   return describe_tight(node, inverse_norm, NULL);
}

//// tight_rows_by_candidate_norm
static double inverse_candidate_norm(SCIP* scip, SCIP_ROW* row, const double* data)
{
   double norm = 0;

   (void)scip, (void)data;
   for( int j = 0; j < SCIProwGetNLPNonz(row); ++j )
   {
      SCIP_COL* col = SCIProwGetCols(row)[j];
      if( SCIPcolIsIntegral(col) && SCIPcolGetUb(col) - SCIPcolGetLb(col) > 0.5 )
         norm += fabs(SCIProwGetVals(row)[j]);
   }
   return norm > 0 ? 1 / norm : 1.0;
}

static SCIP_RETCODE tight_rows_by_candidate_norm(const Node* node)
{
   return describe_tight(node, inverse_candidate_norm, NULL);
}

//// tight_rows_by_dual
static double dual_weight(SCIP* scip, SCIP_ROW* row, const double* data)
{
   (void)scip, (void)data;
   return fabs(SCIProwGetDualsol(row));
}

static SCIP_RETCODE tight_rows_by_dual(const Node* node)
{
   return describe_tight(node, dual_weight, NULL);
}

//// dual_concentration
static SCIP_RETCODE dual_concentration(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      double total = 0, squares = 0, largest = 0;
      for( int i = 0; i < SCIPcolGetNLPNonz(node->cols[k]); ++i )
      {
         double v = fabs(SCIProwGetDualsol(SCIPcolGetRows(node->cols[k])[i])) * fabs(SCIPcolGetVals(node->cols[k])[i]);
         total += v;
         squares += v * v;
         largest = larger(v, largest);
      }
      put(node, k, 0, ratio(total * total, squares));
      put(node, k, 1, total - largest);
   }
   return SCIP_OKAY;
}

//// put_sums
/* Two features: the sum of its rows' weights, and the same with each weight times |dual value|. */
static SCIP_RETCODE put_sums(const Node* node, SCIP_Bool tight, RowNumber weight, const double* data)
{
   double* weights;

   SCIP_CALL( row_table(node, tight, weight, data, &weights) );
   for( int k = 0; k < node->count; ++k )
   {
      double plain = 0, by_dual = 0;
      for( int i = 0; i < SCIPcolGetNLPNonz(node->cols[k]); ++i )
      {
         SCIP_ROW* row = SCIPcolGetRows(node->cols[k])[i];
         double own = larger(weights[SCIProwGetLPPos(row)], 0.0);
         plain += own;
         by_dual += own * fabs(SCIProwGetDualsol(row));
      }
      put(node, k, 0, plain);
      put(node, k, 1, by_dual);
   }
   SCIPfreeBufferArray(node->scip, &weights);
   return SCIP_OKAY;
}

//// shared_rows
static double row_share(SCIP* scip, SCIP_ROW* row, const double* fractional)
{
   (void)scip;
   return ratio(1.0, fractional[SCIProwGetLPPos(row)]);
}

static SCIP_RETCODE shared_rows(const Node* node)
{
   SCIP_VAR** vars;
   double* fractional;
   int count;

   SCIP_CALL( SCIPgetLPBranchCands(node->scip, &vars, NULL, NULL, &count, NULL, NULL) );
   SCIP_CALL( SCIPallocClearBufferArray(node->scip, &fractional, SCIPgetNLPRows(node->scip) + 1) );
   for( int j = 0; j < count; ++j )
   {
      SCIP_COL* col = SCIPvarGetCol(vars[j]);
      for( int i = 0; i < SCIPcolGetNLPNonz(col); ++i )
         fractional[SCIProwGetLPPos(SCIPcolGetRows(col)[i])] += 1;
   }
   SCIP_CALL( put_sums(node, TRUE, row_share, fractional) );
   SCIPfreeBufferArray(node->scip, &fractional);
   return SCIP_OKAY;
}

//// substitutes
static double row_stiffness(SCIP* scip, SCIP_ROW* row, const double* costs)
{
   double ease = 0, least = costs[SCIPgetNLPCols(scip)];

   if( !is_binding(row) )
      return 0.0;
   for( int j = 0; j < SCIProwGetNLPNonz(row); ++j )
      ease += 1 / (costs[SCIPcolGetLPPos(SCIProwGetCols(row)[j])] + least);
   return ratio(1.0, ease);
}

static SCIP_RETCODE substitutes(const Node* node)
{
   double* costs;

   SCIP_CALL( move_costs(node->scip, &costs) );
   SCIP_CALL( put_sums(node, FALSE, row_stiffness, costs) );
   SCIPfreeBufferArray(node->scip, &costs);
   return SCIP_OKAY;
}

//// rivals
static SCIP_RETCODE rivals(const Node* node)
{
   int* met; /* for each LP column, 1 + the last candidate that met it */

   SCIP_CALL( SCIPallocClearBufferArray(node->scip, &met, SCIPgetNLPCols(node->scip)) );
   for( int k = 0; k < node->count; ++k )
   {
      double value = 0, cost = 0;
      met[SCIPcolGetLPPos(node->cols[k])] = k + 1;
      for( int i = 0; i < SCIPcolGetNLPNonz(node->cols[k]); ++i )
      {
         SCIP_ROW* row = SCIPcolGetRows(node->cols[k])[i];
         for( int j = 0; is_binding(row) && j < SCIProwGetNLPNonz(row); ++j )
         {
            SCIP_COL* col = SCIProwGetCols(row)[j];
            double size = fabs(SCIPcolGetPrimsol(col));
            if( size > 0 && met[SCIPcolGetLPPos(col)] != k + 1 )
            {
               met[SCIPcolGetLPPos(col)] = k + 1;
               value += size;
               cost += fabs(SCIPcolGetObj(col)) * size;
            }
         }
      }
      put(node, k, 0, value);
      put(node, k, 1, cost);
   }
   SCIPfreeBufferArray(node->scip, &met);
   return SCIP_OKAY;
}

