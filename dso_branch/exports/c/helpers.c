//// larger
static double larger(double a, double b)
{
   return a > b ? a : b;
}

//// smaller
static double smaller(double a, double b)
{
   return a < b ? a : b;
}

//// ratio
static double ratio(double a, double b)
{
   return b != 0 ? a / b : 0.0;
}

//// put
/* Records a feature of candidate k, made finite. */
static void put(const Node* node, int k, int feature, double value)
{
   node->out[feature * node->count + k] = isnan(value) ? 0.0f : (float)smaller(larger(value, -1e30), 1e30);
}

//// fraction
static double fraction(const Node* node, int k)
{
   return SCIPfeasFrac(node->scip, SCIPcolGetPrimsol(node->cols[k]));
}

//// tally
/* Running statistics, which start as all 0. Sums are taken around the first value. */
typedef struct
{
   double count, high, low, first, shifted, squares;
} Tally;

static void tally(Tally* so_far, double value)
{
   if( so_far->count == 0 )
      so_far->high = so_far->low = so_far->first = value;
   so_far->count += 1;
   so_far->high = larger(value, so_far->high);
   so_far->low = smaller(value, so_far->low);
   so_far->shifted += value - so_far->first;
   so_far->squares += (value - so_far->first) * (value - so_far->first);
}

//// put_statistics
/* Four features from first on: maximum, mean, minimum and variance. Returns the mean. */
static double put_statistics(const Node* node, int k, int first, const Tally* values)
{
   double offset = ratio(values->shifted, values->count);

   put(node, k, first, values->high);
   put(node, k, first + 1, values->first + offset);
   put(node, k, first + 2, values->low);
   put(node, k, first + 3, larger(ratio(values->squares, values->count) - offset * offset, 0.0));
   return values->first + offset;
}

//// widen
/* extremes holds a maximum and a minimum. */
static void widen(double* extremes, double value)
{
   extremes[0] = larger(value, extremes[0]);
   extremes[1] = smaller(value, extremes[1]);
}

//// is_binding
static SCIP_Bool is_binding(SCIP_ROW* row)
{
   return SCIProwGetBasisStatus(row) != SCIP_BASESTAT_BASIC;
}

//// move_costs
/* Each LP column's |reduced cost|, infinite if it is fixed. After them stands a tenth of the mean positive one. */
static SCIP_RETCODE move_costs(SCIP* scip, double** costs)
{
   SCIP_COL** cols = SCIPgetLPCols(scip);
   int width = SCIPgetNLPCols(scip);
   double total = 0, count = 0;

   SCIP_CALL( SCIPallocBufferArray(scip, costs, width + 1) );
   for( int j = 0; j < width; ++j )
   {
      SCIP_Bool unfixed = SCIPcolGetUb(cols[j]) - SCIPcolGetLb(cols[j]) > 1e-9;
      (*costs)[j] = unfixed ? fabs(SCIPgetColRedcost(scip, cols[j])) : INFINITY;
      if( unfixed && (*costs)[j] > 1e-9 )
      {
         total += (*costs)[j];
         count += 1;
      }
   }
   (*costs)[width] = 0.1 * (count > 0 ? total / count : 1.0);
   return SCIP_OKAY;
}

//// scale
/* To run from 0 to 1. A feature that is the same for all becomes `constant`. Scaling again changes nothing else. */
static void scale(float* values, int count, float constant)
{
   float low = values[0], high = values[0];

   for( int k = 1; k < count; ++k )
   {
      low = MIN(low, values[k]);
      high = MAX(high, values[k]);
   }
   for( int k = 0; k < count; ++k )
      values[k] = high > low ? (values[k] - low) / (high - low) : constant;
}

//// all_alike
/* Whether there are several candidates and all have one score, which may be NaN. */
static SCIP_Bool all_alike(const float* scores, int count)
{
   for( int k = 1; k < count; ++k )
      if( scores[k] != scores[0] && !(isnan(scores[k]) && isnan(scores[0])) )
         return FALSE;
   return count > 1;
}

//// best_candidate
/* The first maximum. NaN never wins. */
static int best_candidate(const float* scores, int count)
{
   int best = 0;

   for( int k = 1; k < count; ++k )
      if( scores[k] > scores[best] || (isnan(scores[best]) && !isnan(scores[k])) )
         best = k;
   return best;
}

