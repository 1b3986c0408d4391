/* A branching rule for SCIP 10. Written by dso-branch export.
 *
 *    $formula
 *
 * SCIP branches on the candidate with the highest value, $description.
 * Each feature is first scaled to run from 0 to 1 over the node's candidates. If all get the same value, features
 * that are the same for all count as 1. If they still do, SCIP's own rule decides; SCIPgetNTiesDso(scip) says how often.
 *
 * A safeguard goes back to SCIP's defaults where the rule does badly, and SCIPgetFellBackDso(scip) then says why.
 * -DDSO_SAFEGUARD=0 leaves it out.
 *
$memory_note * Add this file to your program, and call SCIPincludeBranchruleDso(scip) after SCIPincludeDefaultPlugins(scip).
 * In C++, declare it as: extern "C" SCIP_RETCODE SCIPincludeBranchruleDso(SCIP* scip);
 *
 *    cc -O2 -DNDEBUG -ffp-contract=off -I$$SCIP/include -c rule.c
 *
 * With -DDSO_MAIN it is a whole program: SCIP's own shell with the rule in it.
 *
 *    cc -O2 -DNDEBUG -ffp-contract=off -DDSO_MAIN -I$$SCIP/include rule.c -o solver \
 *       -L$$SCIP/lib -Wl,-rpath,$$SCIP/lib -lscip -lm
 *    ./solver -f model.mps
 *
 * $$SCIP is where SCIP is installed. Do not use -ffast-math: another rounding can change the tree.
 */

#include <limits.h>
#include <math.h>
#include <string.h>

#include "scip/scip.h"
#include "scip/scipdefplugins.h"

#define PRIORITY    $priority
#define MAX_DEPTH   $max_depth /* SCIP's default rule decides below it; -1 for no limit */
#define MAX_NODES   $max_nodes /* and after this many nodes; -1 for no limit */
#define MAX_FRACS   $most_fractional /* and at nodes with more fractional variables, where the features cost too much; -1 for no limit */
#define PSEUDO      $pseudo /* 1: all unfixed integer variables are candidates; 0: the fractional ones */
#define SHORTLIST   $shortlist /* relpscost chooses among so many of the best candidates; 1: the formula decides alone */
#define FIRST_CHILD $first_child

/* SCIP parameters that go with the rule. One that the program has changed or fixed by then is left alone, and so is a
 * section (presolving, separating or heuristics, from 0) for which it has applied a preset. One that
 * lasts cannot be changed during a solve. */
static const struct { const char* name; double value; int section; SCIP_Bool weakens, lasts; } PARAMETERS[] =
{
$parameters   {NULL, 0, 0, FALSE, FALSE}
};
#define NPARAMETERS (sizeof(PARAMETERS) / sizeof(PARAMETERS[0]))
#define MARKER      "$marker" /* no rule sets it, and each of SCIP's presets for heuristics does */

#ifndef DSO_SAFEGUARD
#define DSO_SAFEGUARD    $safeguarded
#endif
#define MAX_WORK         $max_work /* LP iterations and nodes; 0 for no limit */
#define VARIABLES        $variables /* on a model larger than this, MAX_WORK grows with a power of the size */
#define CONSTRAINTS      $constraints
#define SIZE_EXPONENT    $size_exponent
#define TIME_SHARE       $time_share
#define RESTART_SHARE    $restart_share /* of limits/time, after which a restart no longer pays */
#define TUNED_TIME_LIMIT $tuned_time_limit /* under this limit, the rule's heuristics were raced and stay as they are */
enum { HEURISTICS_BACK = 1, NO_SOLUTION, TOO_MUCH_WORK };

/* The rows of the table of feature values. Features come in groups that share their work. */
enum
{
$slots   SLOTS
};
#define ROOT_SLOTS $root_slots /* the first so many are computed once in each of SCIP's runs */

typedef struct
{
   SCIP* scip;
   int count;           /* of candidates */
   SCIP_COL** cols;
   float* out;          /* a group's feature i of candidate k is out[i * count + k] */
   const float* needed; /* the same, for an earlier group that this one reads */
} Node;

struct SCIP_BranchruleData
{
   float* root; /* ROOT_SLOTS values for each column index from first on; NaN marks a column without any */
   int first;
   int span;
   SCIP_Longint ties;
   SCIP_PARAM* changed[NPARAMETERS]; /* NULL where the program's value stands */
   SCIP_Bool in_force[NPARAMETERS], weakens, default_heuristics, first_lp_solved, incumbent;
   double marker, work_allowed;
   int fell_back;
};

$pieces
static inline Node* view(Node* node, float* values, int slot, int needed)
{
   node->out = values + slot * node->count;
   node->needed = values + needed * node->count;
   return node;
}

static SCIP_RETCODE root_features(Node* node, float* values)
{
   (void)node, (void)values;
$root_calls   return SCIP_OKAY;
}

static SCIP_RETCODE cache_root(SCIP* scip, SCIP_BRANCHRULEDATA* data)
{
   Node all = {scip, 0, NULL, NULL, NULL};
   float* values;
   int first = INT_MAX, last = 0;

   SCIP_CALL( SCIPallocBufferArray(scip, &all.cols, SCIPgetNLPCols(scip)) );
   for( int j = 0; j < SCIPgetNLPCols(scip); ++j )
   {
      SCIP_COL* col = SCIPgetLPCols(scip)[j];
      if( SCIPcolIsIntegral(col) )
      {
         all.cols[all.count++] = col;
         first = MIN(first, SCIPcolGetIndex(col));
         last = MAX(last, SCIPcolGetIndex(col));
      }
   }
   SCIP_CALL( SCIPallocBufferArray(scip, &values, ROOT_SLOTS * all.count) );
   SCIP_CALL( root_features(&all, values) );

   SCIPfreeMemoryArrayNull(scip, &data->root);
   data->first = first;
   data->span = last - first + 1;
   SCIP_CALL( SCIPallocMemoryArray(scip, &data->root, ROOT_SLOTS * data->span) );
   for( int row = 0; row < data->span; ++row )
      data->root[row * ROOT_SLOTS] = NAN;
   for( int k = 0; k < all.count; ++k )
      for( int slot = 0; slot < ROOT_SLOTS; ++slot )
         data->root[(SCIPcolGetIndex(all.cols[k]) - first) * ROOT_SLOTS + slot] = values[slot * all.count + k];
   SCIPfreeBufferArray(scip, &values);
   SCIPfreeBufferArray(scip, &all.cols);
   return SCIP_OKAY;
}

/* False if a candidate is not cached: at a run's first decision, or when a pricer has added a column. */
static SCIP_Bool copy_root(const SCIP_BRANCHRULEDATA* data, const Node* node, float* values)
{
   for( int k = 0; k < node->count; ++k )
   {
      int row = SCIPcolGetIndex(node->cols[k]) - data->first;
      if( row < 0 || row >= data->span || isnan(data->root[row * ROOT_SLOTS]) )
         return FALSE;
      for( int slot = 0; slot < ROOT_SLOTS; ++slot )
         values[slot * node->count + k] = data->root[row * ROOT_SLOTS + slot];
   }
   return TRUE;
}

static SCIP_RETCODE features(SCIP_BRANCHRULEDATA* data, Node* node, float* values)
{
   if( ROOT_SLOTS > 0 && !copy_root(data, node, values) )
   {
      SCIP_CALL( cache_root(node->scip, data) );
      if( !copy_root(data, node, values) )
         return SCIP_ERROR;
   }
$node_calls   return SCIP_OKAY;
}

${operators}static void formula(const Node* node, float* values, float* scores, float constant)
{
   (void)values, (void)constant;
$scaling   for( int k = 0; k < node->count; ++k )
   {
$reading      scores[k] = $expression;
   }
}

/* The candidates of highest branching priority. The caller frees node->cols. */
static SCIP_RETCODE candidates(SCIP* scip, Node* node)
{
   SCIP_VAR** vars;
   int count;

   if( PSEUDO )
   {
      SCIP_CALL( SCIPgetPseudoBranchCands(scip, &vars, NULL, &count) );
   }
   else
   {
      SCIP_CALL( SCIPgetLPBranchCands(scip, &vars, NULL, NULL, NULL, &count, NULL) );
   }
   node->scip = scip;
   node->count = 0;
   SCIP_CALL( SCIPallocBufferArray(scip, &node->cols, count + 1) );
   for( int k = 0; k < count; ++k )
      if( SCIPvarIsInLP(vars[k]) )
         node->cols[node->count++] = SCIPvarGetCol(vars[k]);
   return SCIP_OKAY;
}

/* Lets relpscost choose among the best fractional candidates, if there are any. It overwrites scores. */
static SCIP_RETCODE branch_on_shortlist(const Node* node, float* scores, SCIP_Bool* ran, SCIP_RESULT* result)
{
   SCIP* scip = node->scip;
   SCIP_VAR** listed;
   SCIP_Real* values;
   int length = MIN(SHORTLIST, node->count), count = 0;

   SCIP_CALL( SCIPallocBufferArray(scip, &listed, length) );
   SCIP_CALL( SCIPallocBufferArray(scip, &values, 2 * length) );
   while( count < length )
   {
      int best = best_candidate(scores, node->count);
      double value = SCIPcolGetPrimsol(node->cols[best]);

      if( isnan(scores[best]) )
         break;
      scores[best] = NAN;
      if( SCIPisFeasIntegral(scip, value) )
         continue;
      listed[count] = SCIPcolGetVar(node->cols[best]);
      values[count] = value;
      values[length + count] = value - floor(value);
      ++count;
   }
   *ran = count > 0;
   if( *ran )
   {
      SCIP_CALL( SCIPexecRelpscostBranching(scip, listed, values, values + length, count, TRUE, result) );
   }
   SCIPfreeBufferArray(scip, &values);
   SCIPfreeBufferArray(scip, &listed);
   return SCIP_OKAY;
}

static SCIP_RETCODE branch(const Node* node, float* scores, SCIP_RESULT* result)
{
   SCIP* scip = node->scip;
   SCIP_VAR* best = SCIPcolGetVar(node->cols[best_candidate(scores, node->count)]);
   SCIP_Bool ran = FALSE;
   SCIP_NODE** children;
   int count;

   if( SHORTLIST > 1 && SCIPfindBranchrule(scip, "relpscost") != NULL )
   {
      SCIP_CALL( branch_on_shortlist(node, scores, &ran, result) );
   }
   if( !ran )
   {
      SCIP_CALL( SCIPbranchVar(scip, best, NULL, NULL, NULL) );
      *result = SCIP_BRANCHED;
   }
   /* SCIP makes the down child first and the up child last. */
   SCIP_CALL( SCIPgetChildren(scip, &children, &count) );
   if( *result == SCIP_BRANCHED && count > 1 && FIRST_CHILD != SCIP_BRANCHDIR_AUTO )
   {
      double priority = FIRST_CHILD == SCIP_BRANCHDIR_DOWNWARDS ? SCIPinfinity(scip) : -SCIPinfinity(scip);

      SCIP_CALL( SCIPchgChildPrio(scip, children[0], priority) );
      SCIP_CALL( SCIPchgChildPrio(scip, children[count - 1], -priority) );
   }
   return SCIP_OKAY;
}

static SCIP_DECL_BRANCHEXECLP(branchExeclpDso)
{
   Node node;

   (void)allowaddcons;
   *result = SCIP_DIDNOTRUN;
   if( SCIPgetLPSolstat(scip) != SCIP_LPSOLSTAT_OPTIMAL || (MAX_NODES >= 0 && SCIPgetNTotalNodes(scip) > MAX_NODES) )
      return SCIP_OKAY;
   if( SCIPbranchruleGetData(branchrule)->fell_back >= NO_SOLUTION )
      return SCIP_OKAY;
   if( MAX_FRACS >= 0 && SCIPgetNLPBranchCands(scip) > MAX_FRACS )
      return SCIP_OKAY;
   SCIP_CALL( candidates(scip, &node) );
   if( node.count > 0 )
   {
      float* values;
      float* scores;

      SCIP_CALL( SCIPallocBufferArray(scip, &values, (SLOTS + 1) * node.count) );
      scores = values + SLOTS * node.count;
      SCIP_CALL( features(SCIPbranchruleGetData(branchrule), &node, values) );
      formula(&node, values, scores, 0.0f);
      if( all_alike(scores, node.count) )
         formula(&node, values, scores, 1.0f);
      if( all_alike(scores, node.count) )
         ++SCIPbranchruleGetData(branchrule)->ties;
      else
      {
         SCIP_CALL( branch(&node, scores, result) );
      }
      SCIPfreeBufferArray(scip, &values);
   }
   SCIPfreeBufferArray(scip, &node.cols);
   return SCIP_OKAY;
}

/* A restart frees every column. */
static SCIP_DECL_BRANCHEXITSOL(branchExitsolDso)
{
   SCIP_BRANCHRULEDATA* data = SCIPbranchruleGetData(branchrule);

   (void)scip;
   SCIPfreeMemoryArrayNull(scip, &data->root);
   data->span = 0;
   return SCIP_OKAY;
}

static SCIP_DECL_BRANCHFREE(branchFreeDso)
{
   SCIP_BRANCHRULEDATA* data = SCIPbranchruleGetData(branchrule);

   (void)scip;
   SCIPfreeMemory(scip, &data);
   return SCIP_OKAY;
}

$safeguard
#ifdef __cplusplus
extern "C"
#endif
SCIP_Longint SCIPgetNTiesDso(SCIP* scip)
{
   return SCIPbranchruleGetData(SCIPfindBranchrule(scip, "dso_branch"))->ties;
}

/* Why the safeguard acted in the last solve, or NULL. */
#ifdef __cplusplus
extern "C"
#endif
const char* SCIPgetFellBackDso(SCIP* scip)
{
   const char* reasons[] = {NULL, "time_limit", "no_solution", "work"};

   return reasons[SCIPbranchruleGetData(SCIPfindBranchrule(scip, "dso_branch"))->fell_back];
}

/* There is no copy callback, so sub-SCIPs keep SCIP's own rules. */
#ifdef __cplusplus
extern "C"
#endif
SCIP_RETCODE SCIPincludeBranchruleDso(SCIP* scip)
{
   SCIP_BRANCHRULEDATA* data;
   SCIP_BRANCHRULE* rule;

   SCIP_CALL( SCIPallocClearMemory(scip, &data) );
   SCIP_CALL( SCIPincludeBranchruleBasic(scip, &rule, "dso_branch", "branching by a learned formula", PRIORITY,
         MAX_DEPTH < 65534 ? MAX_DEPTH : -1, 1.0, data) );
   SCIP_CALL( SCIPsetBranchruleExecLp(scip, rule, branchExeclpDso) );
   SCIP_CALL( SCIPsetBranchruleExitsol(scip, rule, branchExitsolDso) );
   SCIP_CALL( SCIPsetBranchruleFree(scip, rule, branchFreeDso) );
   SCIP_CALL( set_parameters(scip, data) );
   return DSO_SAFEGUARD ? include_safeguard(scip, data) : SCIP_OKAY;
}

#ifdef DSO_MAIN
#include "scip/scipshell.h"

static SCIP_RETCODE shell(int argc, char** argv)
{
   SCIP* scip;

   SCIP_CALL( SCIPcreate(&scip) );
   SCIP_CALL( SCIPincludeDefaultPlugins(scip) );
   SCIP_CALL( SCIPincludeBranchruleDso(scip) );
   SCIP_CALL( SCIPprocessShellArguments(scip, argc, argv, "scip.set") );
   return SCIPfree(&scip);
}

int main(int argc, char** argv)
{
   return shell(argc, argv) == SCIP_OKAY ? 0 : 1;
}
#endif
